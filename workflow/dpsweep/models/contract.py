"""How a model's makers say that it reads a text: a sentence encoder's pooling, dense layers, prompt and length."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from dpsweep.errors import UserError
from dpsweep.files import read_json

# sentence-transformers numbers the folders of its modules.
FILES = ["*config.json", "modules.json", "config_sentence_transformers.json", "[0-9]*_*/model.safetensors"]
Pooling = Literal["first", "mean", "max", "last"]
# By the names in sentence-transformers' files, before its version 6 and since.
_POOLINGS: dict[str, Pooling] = {
    "cls_token": "first",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "cls": "first",
    "mean": "mean",
    "max": "max",
    "lasttoken": "last",
}
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU")
_PROMPTS = ("classification", "Classification", "query")
_ANY_LENGTH = 2**31
_WITHOUT = "Remove 'features: mixed', or choose another model."


class Contract(BaseModel):
    """`prefix` goes before each text. Unless the model `pools_prefix`, so many tokens are `unpooled`.

    `activations` follow the dense layers, in turn. A model without a contract is read by the mean of its tokens.
    """

    pooling: Pooling = "mean"
    activations: list[str] = []
    prefix: str = ""
    pools_prefix: bool = True
    unpooled: int = 0
    length: int | None = None


def _pooling(name: str, config: dict[str, Any]) -> Pooling:
    stated = config.get("pooling_mode") or [
        key.removeprefix("pooling_mode_")
        for key, chosen in config.items()
        if key.startswith("pooling_mode_") and chosen
    ]
    modes = [stated] if isinstance(stated, str) else stated
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        raise UserError(f"'{name}' pools its tokens by {' and '.join(modes)}, which dpsweep cannot do. {_WITHOUT}")
    return _POOLINGS[modes[0]]


def read_contract(name: str, folder: Path) -> tuple[Contract, list[str]]:
    """`folder` has those of `FILES` that the model has. Also list the folders of its dense layers."""

    def read(path: str) -> Any:
        return read_json(folder / path) if (folder / path).is_file() else {}

    # Since its version 6, sentence-transformers keeps the length with the tokenizer.
    length = read("sentence_bert_config.json").get("max_seq_length") or read("tokenizer_config.json").get(
        "model_max_length"
    )
    contract, dense = Contract(length=length and int(min(length, _ANY_LENGTH))), []
    if any(kind.endswith("ForSequenceClassification") for kind in read("config.json").get("architectures") or ()):
        contract.pooling = "first"  # A cross-encoder was trained to gather what it knows in that token.
    for module in read("modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = read(f"{module['path']}/config.json")
            contract.pooling, contract.pools_prefix = _pooling(name, config), config.get("include_prompt", True)
        elif kind == "Dense":
            activation = read(f"{module['path']}/config.json")["activation_function"].rpartition(".")[2]
            if activation not in _ACTIVATIONS:
                raise UserError(f"'{name}' has a dense layer with {activation}, which dpsweep lacks. {_WITHOUT}")
            contract.activations.append(activation)
            dense.append(module["path"])
        elif kind not in ("Transformer", "Normalize", "Dropout"):
            raise UserError(f"'{name}' has a module {kind}, which dpsweep cannot run. {_WITHOUT}")
    stated = read("config_sentence_transformers.json")
    prompts = stated.get("prompts") or {}
    contract.prefix = next(filter(None, map(prompts.get, (stated.get("default_prompt_name"), *_PROMPTS))), "")
    return contract, dense
