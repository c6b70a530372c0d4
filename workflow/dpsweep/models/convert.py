"""From transformers' checkpoints to our backbones."""

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from dpsweep.errors import UserError
from dpsweep.models.architecture import Architecture, StockArchitecture, is_untyped_bert
from dpsweep.models.encoder import Encoder
from dpsweep.models.self_check import agree, made_up_batch
from dpsweep.models.stock import Stock, stock_config
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Input, Inputs

# Our name for each module, by its names in the BERT and DistilBERT families.
_MODULES = {
    r"embeddings\.word_embeddings": "embeddings.words",
    r"embeddings\.position_embeddings": "embeddings.positions",
    r"embeddings\.token_type_embeddings": "embeddings.types",
    r"embeddings\.LayerNorm": "embeddings.norm",
    r"embeddings_project": "embeddings.project",
    r"pooler\.dense": "pooler",
} | {
    rf"(?:encoder|transformer)\.layer\.(\d+)\.(?:{theirs})": rf"layers.\1.{ours}"
    for ours, theirs in {
        "query": r"attention\.self\.query|attention\.q_lin",
        "key": r"attention\.self\.key|attention\.k_lin",
        "value": r"attention\.self\.value|attention\.v_lin",
        "merge": r"attention\.output\.dense|attention\.out_lin",
        "attention_norm": r"attention\.output\.LayerNorm|sa_layer_norm",
        "expand": r"intermediate\.dense|ffn\.lin1",
        "contract": r"output\.dense|ffn\.lin2",
        "output_norm": r"output\.LayerNorm|output_layer_norm",
    }.items()
}


def our_name(theirs: str) -> str:
    module, _, kind = theirs.rpartition(".")
    for pattern, ours in _MODULES.items():
        if match := re.fullmatch(pattern, module):
            return f"{match.expand(ours)}.{kind}"
    raise UserError(f"The model has a weight that dpsweep does not know, '{theirs}'. Choose another model.")


def load_pretrained(loader: Any, name: str, revision: str | None, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Else a Hub model with only .bin weights makes transformers ask the Hub to convert it, in the background.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    try:
        config, _ = transformers.PreTrainedConfig.get_config_dict(name, revision=revision)
        if is_untyped_bert(config):
            options["config"] = transformers.BertConfig.from_dict(config)
            if loader is transformers.AutoConfig:
                return options["config"]
        return loader.from_pretrained(name, revision=revision, trust_remote_code=False, **options)
    except Exception as error:  # Damaged or missing files surface as many unrelated types.
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise UserError(f"Cannot load '{name}': {cause} Check its files, or the network.") from None


def pretrained_tokenizer(name: str, revision: str | None, shape: Architecture) -> tuple[str, dict[str, int]]:
    """The text of a tokenizer.json, and the ids of the unknown token and, for a decoder, of the end of a text."""
    tokenizer = load_pretrained(transformers.AutoTokenizer, name, revision)
    # Without its files, transformers builds a tokenizer that knows only special tokens.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"'{name}' has no usable tokenizer. Save its tokenizer.json beside the weights.")
    # A tokenizer of bytes has no unknown token. Ours stands only for a word or a text without any subword.
    ids = {"unknown_id": next(each for each in (tokenizer.unk_token_id, tokenizer.eos_token_id, 0) if each is not None)}
    ends = [each for each in (tokenizer.eos_token_id, tokenizer.sep_token_id) if each is not None]
    if isinstance(shape, StockArchitecture):
        ids |= {"end_id": ends[0]} if ends else {}
    elif not tokenizer.backend_tokenizer.encode("").ids:
        raise UserError(f"The tokenizer of '{name}' adds no special tokens, which its model needs. Check its files.")
    return tokenizer.backend_tokenizer.to_str(), ids


def _base_model(name: str, revision: str | None, **options: Any) -> tuple[Any, list[str]]:
    """With the weights that the checkpoint lacks, which may only be the pooler's."""
    model, report = load_pretrained(
        transformers.AutoModel, name, revision, dtype=torch.float32, output_loading_info=True, **options
    )
    missing = sorted(report["missing_keys"])
    if absent := [key for key in missing if not key.startswith("pooler.")]:
        raise UserError(f"The checkpoint of '{name}' lacks {len(absent)} weights, such as '{absent[0]}'.")
    return model.eval(), missing


def pretrained_weights(name: str, revision: str | None, shape: Architecture) -> dict[str, Tensor]:
    """The encoder's weights under our names, with the pooler's if the checkpoint has one."""
    model, missing = _base_model(name, revision)
    weights = {our_name(key): value.detach() for key, value in model.named_parameters() if key not in missing}
    _check_same_output(name, model, weights, shape)
    return weights


@torch.no_grad()
def _check_same_output(name: str, model: Any, weights: dict[str, Tensor], shape: Architecture) -> None:
    encoder = Encoder(shape)
    refusal = UserError(f"dpsweep's encoder does not reproduce the output of '{name}'. Choose another model.")
    try:
        encoder.load_state_dict({key: value for key, value in weights.items() if "pooler" not in key}, assign=True)
    except RuntimeError:
        raise refusal from None
    ids = np.random.default_rng(0).integers(shape.vocabulary, size=min(12, shape.max_length or 12)).tolist()
    probe = Inputs.of([[Input(ids, [0] * len(ids), [], [], 1.0)]])
    *_, ours = encoder.hidden_states(Batch.of(probe, np.arange(1), torch.device("cpu")), shape.layers)
    theirs = model(input_ids=torch.tensor([ids])).last_hidden_state[0]
    if not (ours - theirs).norm() <= 1e-4 * theirs.norm():
        raise refusal


def stock_weights(
    name: str, revision: str | None, shape: StockArchitecture
) -> tuple[StockArchitecture, dict[str, Tensor]]:
    """With the pooler's and the output layer's, if the checkpoint has them. The model is checked on the way."""
    if shape.family not in transformers.CONFIG_MAPPING:
        raise UserError(
            f"transformers {transformers.__version__} does not know '{shape.family}', the type of '{name}', and "
            "dpsweep runs no code that comes with a model. Upgrade transformers, or choose another model."
        )
    model, missing = _base_model(name, revision, config=stock_config(shape))
    backbone, saved = Stock(shape), model.state_dict()
    weights = {key: saved[key.removeprefix("model.")].clone() for key in backbone.state_dict()}
    backbone.load_state_dict(weights, assign=True)
    try:
        backbone.requires_grad_(False).check()
    except (UserError, RuntimeError, ValueError, TypeError) as error:
        raise UserError(f"Cannot train '{name}'. {str(error).splitlines()[0]}") from None
    for key in saved.keys() - set(missing):
        if match := re.fullmatch(r"pooler(?:\.dense)?\.(weight|bias)", key):
            weights[f"pooler.{match[1]}"] = saved[key]
    del model, saved
    if not backbone.causal or type(backbone.model.config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return shape, weights
    kind, output = _output_layer(name, revision, backbone)
    return replace(shape, output_layer=kind), weights | output


@torch.no_grad()
def _output_layer(name: str, revision: str | None, backbone: Stock) -> tuple[str, dict[str, Tensor]]:
    """None, if the checkpoint lacks it or if the model's logits are more than that one linear layer."""
    options = {"dtype": torch.float32, "output_loading_info": True, "config": stock_config(backbone.shape)}
    model, report = load_pretrained(transformers.AutoModelForCausalLM, name, revision, **options)
    layer = model.eval().get_output_embeddings()
    ids = made_up_batch(backbone.shape, torch.device("cpu")).token_ids[None]
    states = backbone.model.eval()(input_ids=ids).last_hidden_state
    if report["missing_keys"] or not agree(F.linear(states, layer.weight, layer.bias), model(input_ids=ids).logits):
        return "", {}
    if layer.weight is model.get_input_embeddings().weight and layer.bias is None:
        return "tied", {}
    return "own", {f"output.{kind}": weight.detach() for kind, weight in layer.named_parameters()}
