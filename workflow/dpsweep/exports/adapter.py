"""The updates that `lora` trained, as an adapter that PEFT loads onto the pretrained model."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from dpsweep.exports.model import Model
from dpsweep.models.adapters import TASK_TYPES, base_of, merged
from dpsweep.models.backbones.base import Adapter, Weights
from dpsweep.models.checkpoints import load_pretrained
from dpsweep.models.network import Network
from dpsweep.models.store import Pretrained

ADAPTER = "adapter"
_USAGE = """\
The folder `adapter` holds only what was trained, for PEFT. It gives the same model{base}:

```python
import transformers
from peft import PeftModel

base = transformers.{loader}.from_pretrained({source})
adapted = PeftModel.from_pretrained(base, f"{{FOLDER}}/adapter")
{defaults}```"""
_WITH_A_HEAD = "config=transformers.AutoConfig.from_pretrained(FOLDER), ignore_mismatched_sizes=True"
_DEFAULTS = "base.generation_config = transformers.GenerationConfig.from_pretrained(FOLDER)\n"


def _factors(network: Network, whole: Any) -> dict[str, Adapter]:
    """Find each adapted layer in transformers' `whole` model by its weights, whatever the backbone calls it."""
    ours, found = network.merged_weights(), {}
    for name, adapter in network.encoder.named_modules():
        if isinstance(adapter, Adapter):
            weight = ours[f"encoder.{name.replace('.adapters.', '.')}.weight"]
            theirs = next(key for key, own in whole.named_parameters() if torch.equal(own, weight))
            found[theirs.removesuffix(".weight")] = adapter
    return found


def _differing(first: Any, second: Any) -> set[str]:
    """Name the modules whose weights differ by more than rounding."""
    others: Weights = second.state_dict()
    names = (name for name, weight in first.state_dict().items() if not torch.allclose(weight, others[name], atol=1e-6))
    return {name.rpartition(".")[0] for name in names}


def _write(model: Model, whole: Any, base: Any, about: dict[str, Any], folder: Path) -> None:
    from peft import LoraConfig
    from transformers.pytorch_utils import Conv1D

    factors, weights = _factors(model.network, whole), dict[str, torch.Tensor]()
    for layer, adapter in factors.items():
        weights |= {f"{layer}.lora_A.weight": adapter.down.weight, f"{layer}.lora_B.weight": adapter.up.weight}
    heads = sorted(_differing(whole, base) - factors.keys())
    for head in heads:
        weights |= {f"{head}.{kind}": weight for kind, weight in whole.get_submodule(head).state_dict().items()}
    rank, transposed = model.settings.lora_rank, isinstance(whole.get_submodule(next(iter(factors))), Conv1D)
    sizes: dict[str, Any] = {"r": rank, "lora_alpha": rank, "fan_in_fan_out": transposed, "inference_mode": True}
    config = LoraConfig(target_modules=list(factors), modules_to_save=heads or None, **sizes, **about)
    config.target_modules = list(factors)  # PEFT would save them in the order of a set.
    config.save_pretrained(
        str(folder), auto_mapping_dict={"base_model_class": type(whole).__name__, "parent_library": "transformers"}
    )
    named = {f"base_model.model.{name}": weight.detach().contiguous() for name, weight in weights.items()}
    save_file(named, folder / "adapter_model.safetensors", {"format": "pt"})


@torch.no_grad()
def save_adapter(model: Model, pretrained: Pretrained, loader: str, folder: Path) -> str:
    """Add it to the export in `folder`, if PEFT then gives that export's weights. Return the card's words on it."""
    name, revision = pretrained.source.name, pretrained.description["revision"]
    is_adapted = any(isinstance(module, Adapter) for module in model.network.modules())
    # An adapter is of no use where nobody else has the weights that it adapts.
    if not is_adapted or loader == "AutoModel" or "warm_start" in pretrained.description or base_of(name):
        return ""
    whole, generates, is_local = (
        load_pretrained(loader, str(folder), None),
        model.task.generates,
        Path(name).is_absolute(),
    )
    if whole.config.num_hidden_layers > model.network.encoder.shape.layers:  # A layer was added to take the mean.
        return ""
    plain = generates and not pretrained.source.layers
    options = {} if plain else {"config": whole.config, "ignore_mismatched_sizes": True}
    base = load_pretrained(loader, name, revision, dtype=torch.float32, **options)
    about = {"base_model_name_or_path": None if is_local else name, "revision": revision}
    _write(model, whole, base, about | {"task_type": TASK_TYPES[loader] if generates else None}, folder / ADAPTER)
    if _differing(whole, merged(base, str(folder / ADAPTER))):
        shutil.rmtree(folder / ADAPTER)
        return ""
    source = [
        "BASE" if is_local else f"{name!r}, revision={revision!r}",
        'dtype="float32"',
        *[_WITH_A_HEAD] * (not plain),
    ]
    words = ", where `BASE` is the folder of the pretrained one" * is_local
    return _USAGE.format(base=words, loader=loader, source=", ".join(source), defaults=_DEFAULTS * generates)
