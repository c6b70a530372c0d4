"""One pass of a frozen encoder, from texts to mean vectors, beside sentence-transformers and ONNX Runtime.

All are in float32 on one thread, and take turns. ONNX Runtime gets batches of 32 texts that are sorted by length, as
sentence-transformers' ONNX back end gives it. The times are CPU-seconds.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer

from dpsweep.tasks.batch import Batch, input_batches
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.device import MICRO_BATCH_TOKENS, configure
from workload import Workload, parser_for, show

_TEXTS = {"banking77": 1000, "imdb": 64}
_LENGTH, _BATCH, _ROUNDS = 256, 32, 3
_CPU = torch.device("cpu")
Embed = Callable[[], np.ndarray]


def _ours(work: Workload) -> Embed:
    network, split, tokenizer = work.network("head", _CPU), work.split(), Tokenizer(work.model)

    def embed() -> np.ndarray:
        inputs = Inputs.of(split.task.encode(split.examples, tokenizer, work.settings))
        vectors = np.empty((len(inputs), network.frozen_width), np.float32)
        for rows in input_batches(np.arange(len(inputs)), inputs.lengths, MICRO_BATCH_TOKENS["cpu"]):
            vectors[rows] = network.frozen_features(Batch.of(inputs, rows, _CPU)).numpy()
        return vectors

    return embed


def _onnx(repository: str, theirs: SentenceTransformer, texts: list[str]) -> Embed:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(repository, "onnx/model.onnx"), options)

    def embed() -> np.ndarray:
        order, parts = np.argsort([-len(text) for text in texts]), []
        for start in range(0, len(texts), _BATCH):
            batch = [texts[row] for row in order[start : start + _BATCH]]
            given = theirs.tokenizer(batch, padding=True, truncation=True, max_length=_LENGTH, return_tensors="np")
            parts.append((session.run(None, dict(given))[0] * given["attention_mask"][..., None]).sum(1))
        return np.concatenate(parts)[np.argsort(order)]

    return embed


def compare(work: Workload, repository: str) -> dict[str, float]:
    texts, theirs = work.split().examples["text"].tolist(), SentenceTransformer(work.source.name, device="cpu")
    theirs.max_seq_length = _LENGTH
    arms = {"dpsweep": _ours(work), "sentence-transformers": lambda: theirs.encode(texts, batch_size=_BATCH)}
    arms["ONNX Runtime"] = _onnx(repository, theirs, texts)
    times, vectors = {name: list[float]() for name in arms}, {}
    for _ in range(_ROUNDS):
        for name, embed in arms.items():
            started = time.process_time()
            vectors[name] = torch.as_tensor(embed())
            times[name].append(time.process_time() - started)
    assert all(torch.cosine_similarity(vectors["dpsweep"], other).min() > 0.9999 for other in vectors.values())
    return {name: median(own) for name, own in times.items()}


def main() -> None:
    parser = parser_for(__doc__, "sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--onnx", default="Xenova/all-MiniLM-L6-v2", help="a repository with the model as ONNX")
    arguments, found = parser.parse_args(), {}
    configure("float32", gradients=False)
    torch.set_num_threads(1)
    for data, count in _TEXTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            task = {"data": data, "limit": {"train": count, "validation": 8}}
            work = Workload.of(Path(scratch), arguments, task, training={"pooling": "mean", "max_length": _LENGTH})
            found[data] = compare(work, arguments.onnx)
    show(found, arguments.json)


if __name__ == "__main__":
    main()
