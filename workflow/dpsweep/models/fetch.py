"""The stage that pins a model: its description and tokenizer go to the results, its weights to the cache."""

import tempfile
from dataclasses import asdict
from pathlib import Path

import tokenizers
import torch
from safetensors.torch import save_file
from torch import Tensor

from dpsweep.errors import UserError
from dpsweep.files import hash_file, write_json
from dpsweep.models import convert, hub, word_vectors
from dpsweep.models.architecture import WORD_VECTORS, Architecture, StockArchitecture
from dpsweep.models.encoder import Encoder
from dpsweep.models.source import ModelSource


def _weights(source: ModelSource, revision: str | None, shape: Architecture) -> tuple[Architecture, dict[str, Tensor]]:
    kept = source.kept_of(shape)
    if isinstance(kept, StockArchitecture):
        kept, weights = convert.stock_weights(source.name, revision, kept)
    else:
        weights = convert.pretrained_weights(source.name, revision, shape)
    if kept.layers < shape.layers:  # The pooler was trained on the last layer, and goes with it.
        names = weights if isinstance(kept, StockArchitecture) else Encoder(kept).state_dict()
        weights = {name: weights[name] for name in names if not name.startswith("pooler.")}
    return kept, weights


def _read(source: ModelSource) -> tuple[Architecture, str | None, str, dict[str, int], dict[str, Tensor]]:
    revision = source.revision
    if source.vectors:
        tokenizer, unknown_id, table = word_vectors.from_vectors(source.vectors, source.data_dir)
        ids = {"unknown_id": unknown_id}
    else:
        shape, revision = hub.look_up(source.name, revision)
        tokenizer, ids = convert.pretrained_tokenizer(source.name, revision, shape)
        if source.dimensions is None:
            if (tokens := tokenizers.Tokenizer.from_str(tokenizer).get_vocab_size()) > shape.vocabulary:
                raise UserError(f"'{source.name}' has {tokens} tokens but only {shape.vocabulary} embeddings.")
            shape, weights = _weights(source, revision, shape)
            return shape, revision, tokenizer, ids, weights
        table = word_vectors.random_vectors(tokenizer, source.dimensions)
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
        temporary.replace(cache_dir / "models" / f"{digest}.safetensors")
    description = {"revision": revision, "weights": digest, **ids, "architecture": asdict(shape)}
    write_json(out / "model.json", description)
