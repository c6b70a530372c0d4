"""A network with a mixed head is saved as ONNX, since no class of transformers can hold it.

The folder has no config.json, so transformers and sentence-transformers refuse it, and cannot misread it.
"""

import json
import tempfile
import warnings
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import onnx
import pandas as pd
import torch
import torch.nn.functional as F
from onnx.external_data_helper import set_external_data
from torch import Tensor, nn

from dpsweep.exports.model import Model
from dpsweep.gradients.tape import Tape
from dpsweep.models.dropout import Dropout
from dpsweep.models.mixed_head import Mixed
from dpsweep.models.network import Usage
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Inputs

GRAPH = "model.onnx"
_TEMPLATE = Path(__file__).with_name("onnx_usage.py.jinja")
_SMALL = 4096  # Bytes. Shapes and the like must stay in the graph.
_TOLERANCE = 1e-3
_PROBE = "It is not so, is it"
_WITHOUT = "ONNX could not reproduce this model, so only dpsweep runs it."


class _Whole(nn.Module):
    """It joins transformers' own encoder, which can be traced, to the network's features and its plain head."""

    def __init__(self, network: Mixed, encoder: Any) -> None:
        super().__init__()
        self.network, self.encoder, self.head = network, encoder, nn.ParameterDict(network.plain_head())
        self.usual = ["input_ids", "attention_mask", *["token_type_ids"] * (network.encoder.shape.token_types > 1)]
        self.names = [*self.usual, *network.onnx_inputs]

    def forward(self, *tensors: Tensor) -> Tensor:
        given = dict(zip(self.names, tensors, strict=True))
        layers = self.encoder(**{name: given[name] for name in self.usual}, output_hidden_states=True).hidden_states
        return F.linear(self.network.onnx_features(layers, given), self.head["weight"], self.head["bias"])


def _traced(whole: _Whole) -> onnx.ModelProto:
    """The example has padding, so that the trace takes no short cut for inputs without it."""
    ids = torch.full((2, 5), 3)
    example = {"input_ids": ids, "attention_mask": torch.tensor([[1] * 5, [1, 1, 1, 0, 0]]), "token_type_ids": 0 * ids}
    example |= {"of_second_text": torch.tensor([0, 1]), "word_ids": torch.tensor([[-1, 0, 0, 1, -1]] * 2)}
    axes = {name: dict(enumerate(("windows", "tokens")[: example[name].ndim])) for name in whole.names}
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        # The newer exporter takes many times as long, and writes the paths of this machine into the graph.
        torch.onnx.export(
            whole.eval(),
            tuple(example[name] for name in whole.names),
            file := f"{scratch}/{GRAPH}",
            input_names=whole.names,
            output_names=["logits"],
            dynamic_axes=axes,
            opset_version=18,
            do_constant_folding=False,
            dynamo=False,
        )
        return onnx.load(file)


def _share_weights(graph: onnx.ModelProto, weights: Path) -> None:
    """Point each large tensor of the graph at the same bytes in the safetensors file, so that they are stored once."""
    stored = np.memmap(weights, mode="r").data
    start = 8 + int.from_bytes(stored[:8], "little")
    spans = (tensor["data_offsets"] for tensor in json.loads(bytes(stored[8:start])).values())
    places = {sha256(stored[start + begin : start + end]).digest(): start + begin for begin, end in sorted(spans)}
    for tensor in graph.graph.initializer:
        if len(data := tensor.raw_data) > _SMALL and (place := places.get(sha256(data).digest())):
            set_external_data(tensor, weights.name, place, len(data))
            tensor.ClearField("raw_data")


def _snippet(model: Model) -> str:
    tokenizer, task, settings = model.tokenizer, model.task, model.settings
    specials, _, start = tokenizer.single.around([-1])
    prefix, length = tokenizer.prefix, tokenizer.window_length(settings.max_length)
    if task.labels_words:
        prefix, length = [], settings.max_length
    template = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), trim_blocks=True)
    return template.render(
        before=specials[:start] + prefix,
        after=specials[start + 1 :],
        room=length - tokenizer.single.specials - len(prefix),
        length=length,
        prefix=f"{tokenizer.contract.prefix!r} + ".replace("`", r"\x60") * bool(prefix),
        words=task.labels_words,
        spaced=tokenizer.byte_level,
        unknown=tokenizer.unknown_id,
        valid_tags=settings.valid_tags and task.entities,
        apart=settings.pairs == "apart",
        several=task.problem_type == "multi_label_classification",
    )


@torch.no_grad()
def _gives_our_logits(model: Model, snippet: str, folder: Path) -> bool:
    """Run the card's own code on a short text, a pair, and a text of two windows."""
    names: dict[str, Any] = {"FOLDER": folder}
    exec(snippet, names)
    long = " ".join([_PROBE] * (names["ROOM"] // len(model.tokenizer.subwords([_PROBE])[0].ids) + 1))
    texts: list[tuple[Any, ...]] = [(_PROBE, None), (_PROBE, "Yes, so"), (long, None)]
    examples = pd.DataFrame(texts, columns=["text", "text_pair"], dtype=object)
    if model.task.labels_words:
        texts = [(_PROBE.split(),), (long.split(),)]
        examples = pd.DataFrame(texts, columns=["words"])
    inputs = Inputs.of(model.task.encode(model.task.with_any_targets(examples), model.tokenizer, model.settings))
    batch = Batch.of(inputs, np.arange(len(inputs)), torch.device("cpu"))
    expected = model.network.rows_to_decode(model.network(batch, Tape(), Dropout()), batch)[0].numpy()
    found = np.vstack([names["logits"](*text) for text in texts])
    return bool(np.linalg.norm(found - expected) <= _TOLERANCE * np.linalg.norm(expected))


def save_for_onnx(model: Model, name: str, revision: str | None, weights: Path) -> Usage:
    """Write the graph beside the network's saved `weights`. `name` is the pretrained model."""
    from onnxruntime.capi import onnxruntime_pybind11_state as runtime

    network, file, snippet = model.network, weights.with_name(GRAPH), _snippet(model)
    assert isinstance(network, Mixed)
    config = network.encoder.their_config(name, revision)
    config._attn_implementation, config.use_cache = "eager", False
    encoder = network.encoder.their_model("AutoModel", config, network.merged_weights())
    # Some families of models cannot be traced. Their budget is spent by now, so the rest of the export still stands.
    try:
        graph = _traced(_Whole(network, encoder))
        _share_weights(graph, weights)
        onnx.helper.set_model_props(graph, {"labels": json.dumps(model.task.labels)})
        file.write_bytes(graph.SerializeToString())
        if _gives_our_logits(model, snippet, weights.parent):
            return Usage("onnx", f"With `onnxruntime` and `tokenizers` alone:\n\n```python\n{snippet}\n```")
    except (RuntimeError, runtime.Fail, runtime.InvalidArgument, runtime.InvalidGraph, runtime.NotImplemented):
        pass
    file.unlink(missing_ok=True)
    return Usage(None, _WITHOUT)
