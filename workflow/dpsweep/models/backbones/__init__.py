"""Each module here names a subclass of `base.Backbone` as its `BACKBONE`."""

import pkgutil
from importlib import import_module
from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.models.architecture import Architecture
from dpsweep.models.backbones.base import Backbone, Weights


def backbone_class(shape: Architecture) -> type[Backbone]:
    """Find the backbone that runs this model. `packed` is asked first, as it is quick to import, and `stock` last."""
    others = sorted({module.name for module in pkgutil.iter_modules(__path__)} - {"base", "packed", "stock"})
    backbones = (import_module(f"{__name__}.{name}").BACKBONE for name in ("packed", *others, "stock"))
    return next(backbone for backbone in backbones if backbone.runs(shape))


def assemble(
    shape: Architecture, weights: Weights, origin: Path, dropout: float | None = None
) -> tuple[Backbone, Weights]:
    """Build a backbone from its own among the `weights` of `origin`, and return it with the others."""
    backbone = backbone_class(shape)(shape, dropout)
    missing, others = backbone.load_state_dict(weights, strict=False, assign=True)
    if missing:
        raise UserError(f"{origin} lacks {len(missing)} weights, such as '{missing[0]}'. Copy or make it again.")
    return backbone, {name: weights[name] for name in others}
