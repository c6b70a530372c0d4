"""The encoder families that dpsweep trains, described in one vocabulary."""

from dataclasses import dataclass
from typing import Any

from dpsweep.errors import UserError

FAMILIES = ("bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta")
ACTIVATIONS = ("gelu", "gelu_new", "relu")
WORD_VECTORS = "word-vectors"


@dataclass(frozen=True)
class Architecture:
    """A post-norm transformer encoder, or with no layers and no positions a table of word vectors."""

    family: str
    vocabulary: int
    embedding_size: int
    hidden_size: int
    layers: int = 0
    heads: int = 0
    intermediate_size: int = 0
    positions: int = 0
    token_types: int = 0
    padding_id: int | None = None
    positions_follow_padding: bool = False
    activation: str = "gelu"
    pooler_activation: str = "tanh"
    layer_norm_eps: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    initializer_range: float = 0.02

    @property
    def max_length(self) -> int | None:
        skipped = (self.padding_id or 0) + 1 if self.positions_follow_padding else 0
        return self.positions - skipped if self.positions else None


def is_untyped_bert(config: dict[str, Any]) -> bool:
    """The first BERT checkpoints are older than the key `model_type`. ALBERT and RoBERTa share their other keys."""
    return (
        "model_type" not in config
        and config.keys() >= {"hidden_size", "num_attention_heads", "intermediate_size"}
        and "embedding_size" not in config
        and config.get("type_vocab_size") != 1
        and all(each.startswith("Bert") for each in config.get("architectures") or [])
    )


def describe(config: dict[str, Any], name: str) -> Architecture:
    """From a transformers config.json, whose defaults are BERT base's."""
    family = "bert" if is_untyped_bert(config) else config.get("model_type")
    if family is None:
        raise UserError(f"The config.json of '{name}' has no model_type. Add it, as one of {', '.join(FAMILIES)}.")
    if family not in FAMILIES:
        raise UserError(
            f"'{name}' is of type '{family}', whose gradients dpsweep cannot clip exactly. "
            f"Choose a model of type {', '.join(FAMILIES)}."
        )

    def value(default: Any, *keys: str) -> Any:
        return next((config[key] for key in keys if key in config), default)

    activation = value("gelu", "hidden_act", "activation")
    unsupported = {
        f"the activation '{activation}'": activation not in ACTIVATIONS,
        "relative positions": value("absolute", "position_embedding_type") != "absolute",
        "causal attention": value(False, "is_decoder"),
    }
    for feature in filter(unsupported.get, unsupported):
        raise UserError(f"'{name}' uses {feature}, which dpsweep does not support. Choose another model.")
    roberta, hidden_size = family in ("camembert", "roberta", "xlm-roberta"), value(768, "hidden_size", "dim")
    return Architecture(
        family=family,
        vocabulary=value(30522, "vocab_size"),
        embedding_size=value(128, "embedding_size") if family == "electra" else hidden_size,
        hidden_size=hidden_size,
        layers=value(12, "num_hidden_layers", "n_layers"),
        heads=value(12, "num_attention_heads", "n_heads"),
        intermediate_size=value(3072, "intermediate_size", "hidden_dim"),
        positions=value(512, "max_position_embeddings"),
        token_types=0 if family == "distilbert" else value(2, "type_vocab_size"),
        padding_id=value(int(roberta), "pad_token_id"),
        positions_follow_padding=roberta,
        activation=activation,
        pooler_activation={"distilbert": "relu", "electra": "gelu"}.get(family, "tanh"),
        layer_norm_eps=value(1e-12, "layer_norm_eps"),
        dropout=value(0.1, "hidden_dropout_prob", "dropout"),
        attention_dropout=value(0.1, "attention_probs_dropout_prob", "attention_dropout"),
        initializer_range=value(0.02, "initializer_range"),
    )
