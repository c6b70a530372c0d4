"""Reading what transformers saved. Importing it takes seconds, which a job that does not call these is spared."""

import os
from pathlib import Path
from typing import Any

import torch

from dpsweep.errors import UserError
from dpsweep.models.adapters import adapted_class, base_of, merged
from dpsweep.models.architecture import is_untyped_bert
from dpsweep.models.source import access_advice


def their_class(name: str) -> Any:
    import transformers

    return getattr(transformers, name)


def load_pretrained(loader: str, name: str, revision: str | None, **options: Any) -> Any:
    """`loader` names a class of transformers, such as `AutoModel`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Else a Hub model with only .bin weights makes transformers ask the Hub to convert it, in the background.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    if base := base_of(name):
        return _load_adapted(loader, name, base, **options)
    try:
        config, _ = transformers.PreTrainedConfig.get_config_dict(name, revision=revision)
        if is_untyped_bert(config):
            options["config"] = transformers.BertConfig.from_dict(config)
            if loader == "AutoConfig":
                return options["config"]
        return their_class(loader).from_pretrained(name, revision=revision, trust_remote_code=False, **options)
    except Exception as error:  # Damaged or missing files surface as many unrelated types.
        advice = access_advice(error) or "Check its files, or the network."
        raise UserError(f"Cannot load '{name}': {_first_line(error)} {advice}") from None


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _load_adapted(loader: str, folder: str, base: tuple[str, str | None], **options: Any) -> Any:
    """Load the model that a PEFT folder adapts, with the adapter added to its weights."""
    if loader == "AutoTokenizer" and Path(folder, "tokenizer.json").is_file():
        own = {"config": load_pretrained("AutoConfig", *base)}
        return their_class(loader).from_pretrained(folder, trust_remote_code=False, **own | options)
    loaded = load_pretrained(loader, *base, **options)
    if loader in ("AutoConfig", "AutoTokenizer"):
        return loaded
    model = loaded[0] if isinstance(loaded, tuple) else loaded
    try:
        adapted = merged(load_pretrained(adapted_class(folder), *base, dtype=torch.float32), folder)
        model.base_model.load_state_dict(adapted.base_model.state_dict(), strict=False)
    except Exception as error:  # PEFT raises many unrelated types.
        raise UserError(f"Cannot add the adapter in {folder} to '{base[0]}': {_first_line(error)[:300]}") from None
    before, after = model.get_output_embeddings(), adapted.get_output_embeddings()
    if before is not None and after is not None and not torch.equal(before.weight, after.weight):
        model.set_output_embeddings(after)
    return loaded


def load_with_gaps(loader: str, name: str, revision: str | None, **options: Any) -> tuple[Any, list[str]]:
    """Load a model in float32, and list the weights that its checkpoint lacks."""
    model, report = load_pretrained(loader, name, revision, dtype=torch.float32, output_loading_info=True, **options)
    return model.eval(), sorted(report["missing_keys"])


def load_whole(loader: str, name: str, revision: str | None, **options: Any) -> tuple[Any, list[str]]:
    """Refuse a checkpoint that lacks any weight but the pooler's, since transformers would draw it at random."""
    model, missing = load_with_gaps(loader, name, revision, **options)
    if absent := [key for key in missing if "pooler." not in key]:
        raise UserError(f"The checkpoint of '{name}' lacks {len(absent)} weights, such as '{absent[0]}'.")
    return model, missing
