"""A model's sizes, from its configuration alone and in one vocabulary."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from dpsweep.errors import UserError

# These run faster through our own forward pass. Every other family runs through transformers'.
PACKED_FAMILIES = ("bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta")
ACTIVATIONS = ("gelu", "gelu_new", "relu")
WORD_VECTORS = "word-vectors"
ONLY_GENERATES = (
    "has both an encoder and a decoder, and serves only to generate. Choose a model that is one of the two."
)
_LAYERS_KEYS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers")


@dataclass(frozen=True)
class Architecture:
    """This is a post-norm transformer encoder, or with no layers and no positions a table of word vectors."""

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
    def may_generate(self) -> bool:
        """It is true unless the configuration shows that the model cannot generate."""
        return False

    @property
    def has_two_sides(self) -> bool:
        """Say whether it has both an encoder and a decoder. Its `layers` are then those of the two together."""
        return False

    @property
    def max_length(self) -> int | None:
        skipped = (self.padding_id or 0) + 1 if self.positions_follow_padding else 0
        return self.positions - skipped if self.positions else None


@dataclass(frozen=True)
class StockArchitecture(Architecture):
    """transformers builds this model from `config`, a JSON text.

    `output_layer` says how a fetched model predicts tokens: by its embeddings (`tied`), by its `own` layer, or not.
    """

    config: str = "{}"
    layers_key: str = ""
    output_layer: str = ""

    @property
    def may_generate(self) -> bool:
        return not any(name.endswith("MaskedLM") for name in json.loads(self.config).get("architectures") or ())

    @cached_property
    def has_two_sides(self) -> bool:
        return bool(json.loads(self.config).get("is_encoder_decoder"))


def stored_architecture(values: dict[str, Any]) -> Architecture:
    return StockArchitecture(**values) if "config" in values else Architecture(**values)


def is_untyped_bert(config: dict[str, Any]) -> bool:
    """The first BERT checkpoints are older than the key `model_type`. ALBERT and RoBERTa share their other keys."""
    return (
        "model_type" not in config
        and config.keys() >= {"hidden_size", "num_attention_heads", "intermediate_size"}
        and "embedding_size" not in config
        and config.get("type_vocab_size") != 1
        and all(name.startswith("Bert") for name in config.get("architectures") or [])
    )


def _is_packed(family: str, config: dict[str, Any]) -> bool:
    return (
        family in PACKED_FAMILIES
        and config.get("hidden_act", config.get("activation", "gelu")) in ACTIVATIONS
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


def describe(config: dict[str, Any], name: str) -> Architecture:
    """Read a config.json of transformers."""
    family = "bert" if is_untyped_bert(config) else config.get("model_type")
    if family is None:
        raise UserError(f"The config.json of '{name}' has no model_type. Add it, as transformers names the family.")
    return _packed(family, config) if _is_packed(family, config) else describe_stock(family, config, name)


def _value(config: dict[str, Any], default: Any, *keys: str) -> Any:
    return next((config[key] for key in keys if key in config), default)


def describe_stock(family: str, config: dict[str, Any], name: str) -> StockArchitecture:
    value = partial(_value, {key: given for key, given in config.items() if given is not None})
    size, layers_key = value(0, "hidden_size", "n_embd", "d_model", "dim"), next(filter(config.get, _LAYERS_KEYS), None)
    if not (size and layers_key and config.get("vocab_size")):
        raise UserError(
            f"The config.json of '{name}' gives no vocabulary, width or number of layers. Choose a model of text alone."
        )
    layers = config[layers_key]
    if config.get("is_encoder_decoder"):
        layers += value(layers, "num_decoder_layers", "decoder_layers")
    return StockArchitecture(
        family=family,
        vocabulary=config["vocab_size"],
        embedding_size=value(size, "embedding_size"),
        hidden_size=size,
        layers=layers,
        heads=value(0, "num_attention_heads", "n_head", "n_heads", "num_heads", "encoder_attention_heads"),
        intermediate_size=value(
            4 * size, "intermediate_size", "n_inner", "ffn_dim", "hidden_dim", "d_ff", "encoder_ffn_dim"
        ),
        # Past the first of these, a model may rescale its positions by the longest input of the batch.
        positions=value(0, "original_max_position_embeddings", "max_position_embeddings", "n_positions", "max_seq_len"),
        token_types=value(0, "type_vocab_size"),
        padding_id=value(None, "pad_token_id"),
        # These count their positions from the padding id, and so have two rows more than a round number.
        positions_follow_padding=value(0, "max_position_embeddings") % 64 == 2 and config.get("pad_token_id") == 1,
        pooler_activation=value("tanh", "pooler_hidden_act"),
        dropout=value(0.0, "hidden_dropout_prob", "resid_pdrop", "hidden_dropout", "dropout"),
        initializer_range=value(0.02, "initializer_range"),
        config=json.dumps(
            {key: given for key, given in config.items() if key != "_name_or_path"} | {"model_type": family}
        ),
        layers_key=layers_key,
    )


def _packed(family: str, config: dict[str, Any]) -> Architecture:
    """The defaults are BERT base's."""
    value = partial(_value, config)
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
        activation=value("gelu", "hidden_act", "activation"),
        pooler_activation={"distilbert": "relu", "electra": "gelu"}.get(family, "tanh"),
        layer_norm_eps=value(1e-12, "layer_norm_eps"),
        dropout=value(0.1, "hidden_dropout_prob", "dropout"),
        attention_dropout=value(0.1, "attention_probs_dropout_prob", "attention_dropout"),
        initializer_range=value(0.02, "initializer_range"),
    )
