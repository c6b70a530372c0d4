"""The stage that pins a model: its description and tokenizer go to the results, its weights to the cache."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
from safetensors.torch import save_file
from tokenizers import models, normalizers, pre_tokenizers, processors

from dpsweep.data.sources.vectors import fetch, read_vectors
from dpsweep.errors import UserError
from dpsweep.files import hash_file, write_json
from dpsweep.models.architecture import WORD_VECTORS, Architecture, StockArchitecture
from dpsweep.models.backbones import assemble, backbone_class
from dpsweep.models.backbones.base import Weights
from dpsweep.models.checkpoints import load_pretrained, load_with_gaps
from dpsweep.models.preparation import prepare_reader
from dpsweep.models.reader import READER
from dpsweep.models.source import ModelSource, look_up, weights_path
from dpsweep.tasks.tokenizer import Tokenizer

_SPECIALS = ("[UNK]", "[CLS]", "[SEP]")


def pretrained_tokenizer(name: str, revision: str | None, shape: Architecture) -> tuple[str, dict[str, Any]]:
    """Give the text of a tokenizer.json, and what `Tokenizer` reads from model.json to frame a text."""
    tokenizer = load_pretrained("AutoTokenizer", name, revision)
    # Without its files, transformers builds a tokenizer that knows only special tokens.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"'{name}' has no usable tokenizer. Save its tokenizer.json beside the weights.")
    # A tokenizer of bytes has no unknown token. Ours stands only for a word or a text without any subword.
    unknown = next(one for one in (tokenizer.unk_token_id, tokenizer.eos_token_id, 0) if one is not None)
    ids: dict[str, Any] = {"unknown_id": unknown}
    ends = [token for token in (tokenizer.eos_token_id, tokenizer.sep_token_id) if token is not None]
    if not backbone_class(shape).needs_special_tokens:
        ids |= {"end_id": ends[0]} if ends else {}
    elif not tokenizer.backend_tokenizer.encode("").ids:
        raise UserError(f"The tokenizer of '{name}' adds no special tokens, which its model needs. Check its files.")
    if isinstance(shape, StockArchitecture) and shape.has_two_sides:
        # BART's decoder is also given the token that begins every text.
        start = json.loads(shape.config).get("decoder_start_token_id")
        begins = [token for token in tokenizer("").input_ids[:1] if token == tokenizer.bos_token_id]
        ids["decoder_start"] = [tokenizer.pad_token_id if start is None else start, *begins]
    elif template := tokenizer.chat_template:
        named = {key: token for key, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
        ids["chat"] = named | {
            "chat_template": template if isinstance(template, str) else tokenizer.get_chat_template()
        }
    return tokenizer.backend_tokenizer.to_str(), ids


def _word_vectors(vectors: str, data_dir: Path) -> tuple[str, np.ndarray]:
    """Give the text of a tokenizer.json, in which the unknown word has the id 0, and a vector for every id."""
    fetch(vectors, data_dir)
    words, table = read_vectors(vectors, data_dir)
    vocabulary = {word: index for index, word in reversed(list(enumerate([*_SPECIALS, *words])))}
    tokenizer = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    if all(word == word.lower() for word in words):
        tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    markers = np.random.default_rng(0).normal(0, table.std(), (2, table.shape[1]))
    return tokenizer.to_str(), np.vstack([table.mean(0), markers, table]).astype(np.float32)


def _span_head(name: str, revision: str | None) -> Weights:
    model, missing = load_with_gaps("AutoModelForQuestionAnswering", name, revision)
    if missing or not hasattr(model, "qa_outputs"):
        raise UserError(
            f"'{name}' has no trained head for answering questions. Remove 'head', or choose another model."
        )
    return {f"span.{part}": weight for part, weight in model.qa_outputs.state_dict().items()}


def _read(source: ModelSource) -> tuple[Architecture, str | None, str, dict[str, Any], Weights]:
    revision, ids = source.revision, {"unknown_id": 0}
    if source.vectors:
        tokenizer, table = _word_vectors(source.vectors, source.data_dir)
    else:
        whole, revision = look_up(source.name, revision)
        tokenizer, ids = pretrained_tokenizer(source.name, revision, whole)
        tokens = tokenizers.Tokenizer.from_str(tokenizer).get_vocab_size()
        if source.dimensions is None:
            if tokens > whole.vocabulary:
                raise UserError(f"'{source.name}' has {tokens} tokens but only {whole.vocabulary} embeddings.")
            shape, weights = backbone_class(whole).fetch(source.name, revision, whole, source.kept_of(whole).layers)
            if shape.layers < whole.layers:  # The pooler was trained on the last layer, and goes with it.
                weights = {name: weight for name, weight in weights.items() if not name.startswith("pooler.")}
            return shape, revision, tokenizer, ids, weights | (_span_head(source.name, revision) if source.head else {})
        table = np.random.default_rng(0).standard_normal((tokens, source.dimensions), dtype=np.float32)
    shape = Architecture(WORD_VECTORS, len(table), table.shape[1], table.shape[1])
    return shape, revision, tokenizer, ids, {"embeddings.words.weight": torch.from_numpy(table)}


def fetch_model(*, source: ModelSource, cache_dir: Path, out: Path) -> None:
    shape, revision, tokenizer, ids, weights = _read(source)
    (out / "tokenizer.json").write_text(tokenizer, encoding="utf-8")
    (cache_dir / "models").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir / "models") as scratch:
        temporary = Path(scratch) / "weights"
        save_file({name: weight.contiguous() for name, weight in weights.items()}, temporary)
        digest = hash_file(temporary)
        temporary.replace(weights_path(cache_dir, digest))
    description = {"revision": revision, "weights": digest, **ids, "architecture": asdict(shape)}
    write_json(out / "model.json", description)
    if source.reader:
        reader = prepare_reader(source, revision, assemble(shape, weights, out)[0], Tokenizer(out))
        save_file({f"reader.{name}": weight for name, weight in reader.state_dict().items()}, out / READER)
        prepared = {"contract": reader.contract.model_dump(), "reader": hash_file(out / READER)}
        write_json(out / "model.json", description | prepared)
