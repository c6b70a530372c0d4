"""Our networks as transformers' task models, and back."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from dpsweep.errors import UserError
from dpsweep.gradients.tape import Tape
from dpsweep.models.convert import load_pretrained, our_name
from dpsweep.models.dropout import Dropout
from dpsweep.release import sentence_format
from dpsweep.release.model import Model
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Input, Inputs

CLASSES = {
    "sequence": "AutoModelForSequenceClassification",
    "tokens": "AutoModelForTokenClassification",
    "span": "AutoModelForQuestionAnswering",
}
_HEADS = {
    "classifier": "head",
    "classifier.out_proj": "head",
    "qa_outputs": "head",
    "classifier.dense": "pooler",
    "pre_classifier": "pooler",
}


def network_name(theirs: str) -> str:
    """Our name for a weight of a task model."""
    module, _, kind = theirs.rpartition(".")
    if module in _HEADS:
        return f"{_HEADS[module]}.{kind}"
    ours = our_name(theirs.partition(".")[2])
    return ours if ours.startswith("pooler.") else f"encoder.{ours}"


def save_for_transformers(model: Model, name: str, revision: str | None, folder: Path) -> None:
    """`name` is the pretrained model, whose configuration and tokenizer are taken over."""
    readout, loader = model.task.readout, getattr(transformers, CLASSES[model.task.readout])
    labels = dict(enumerate(["start", "end"] if readout == "span" else model.task.labels))
    config = load_pretrained(transformers.AutoConfig, name, revision)
    config.id2label, config.label2id = labels, {label: index for index, label in labels.items()}
    config.num_hidden_layers = model.network.encoder.shape.layers
    config.problem_type = "single_label_classification" if readout == "sequence" else None
    if model.network.pooling == "mean":
        loader = transformers.AutoModel
        sentence_format.save_modules(model, config, folder)
    else:
        theirs, weights = loader.from_config(config, dtype=torch.float32), model.network.merged_weights()
        theirs.load_state_dict({key: weights[network_name(key)] for key, _ in theirs.named_parameters()}, assign=True)
        theirs.save_pretrained(folder)
    options: dict[str, Any] = {"model_max_length": model.settings.max_length, "split_special_tokens": True}
    if model.network.encoder.shape.token_types > 1:
        options["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    if readout == "tokens" and model.tokenizer.byte_level:
        options["add_prefix_space"] = True
    load_pretrained(transformers.AutoTokenizer, name, revision, **options).save_pretrained(folder)
    _check_same_logits(model, loader, folder)


@torch.no_grad()
def _check_same_logits(model: Model, loader: Any, folder: Path) -> None:
    """Load the export as a user will, and send one text through it and through our network."""
    theirs, tokenizer = (load_pretrained(each, str(folder), None) for each in (loader, transformers.AutoTokenizer))
    ours, texts = model.tokenizer, ["It is", "so"]
    if model.task.readout == "tokens":
        given = tokenizer(texts, is_split_into_words=True, return_tensors="pt")
        token_ids, type_ids, _ = ours.single.around([each for word in ours.word_subwords(texts) for each in word])
    else:
        given = tokenizer(*texts, return_tensors="pt")
        token_ids, type_ids, _ = ours.pair.around(*(each.ids for each in ours.subwords(texts)))
    batch = Batch.of(Inputs.of([[Input(token_ids, type_ids, [], [], 1.0)]]), np.arange(1), torch.device("cpu"))
    expected, output = model.network(batch, Tape(), Dropout()).flatten(), theirs(**given)
    if model.network.pooling == "mean":
        found = sentence_format.logits_of(output.last_hidden_state, model.network.scaling is not None, folder)
    else:
        found = torch.stack(output[:2], -1) if model.task.readout == "span" else output.logits
    if given["input_ids"][0].tolist() != token_ids or not (found.flatten() - expected).norm() <= 1e-3 * expected.norm():
        raise UserError(
            "transformers does not reproduce this model's output, so nothing was exported. "
            "Have the pretrained model's files changed? `dpsweep predict` still works with the run."
        )
