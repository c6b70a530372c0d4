"""A folder that PEFT saved, as a model to start from."""

import warnings
from pathlib import Path
from typing import Any

from dpsweep.errors import UserError
from dpsweep.files import read_json

ADAPTER_CONFIG = "adapter_config.json"
_LOADERS = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
}
TASK_TYPES = {loader: task for task, loader in _LOADERS.items()}


def base_of(name: str) -> tuple[str, str | None] | None:
    """Give the name and the revision of the model that `name` adapts, if that is the folder of an adapter."""
    if not (Path(name).is_absolute() and (file := Path(name) / ADAPTER_CONFIG).is_file()):
        return None
    try:
        config = read_json(file)
    except ValueError as error:
        raise UserError(f"{file} is not valid JSON: {error}. Save the adapter again.") from None
    if not (base := config.get("base_model_name_or_path")) or Path(base, ADAPTER_CONFIG).exists():
        raise UserError(f"{file} names no whole model. Put its name or its folder under base_model_name_or_path.")
    return str(Path(base).resolve()) if Path(base).is_dir() else base, config.get("revision")


def adapted_class(folder: str) -> str:
    """Name the class of transformers whose layers the adapter's weights are named for."""
    config = read_json(Path(folder) / ADAPTER_CONFIG)
    return _LOADERS.get(config.get("task_type")) or (config.get("auto_mapping") or {}).get(
        "base_model_class", "AutoModel"
    )


def merged(base: Any, folder: str) -> Any:
    """Add the adapter to the weights of `base`. PEFT only warns of weights that it does not find."""
    from peft import PeftModel

    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "Found missing adapter keys")
        model = PeftModel.from_pretrained(base, folder, ignore_mismatched_sizes=True)
    if model.active_peft_config.is_prompt_learning:
        raise UserError("it learns a prompt, which cannot be added to a model's weights")
    return model.merge_and_unload()
