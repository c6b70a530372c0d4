"""A network is saved as one of transformers' own models. A loader then gives the same output, or fails."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dpsweep.errors import UserError
from dpsweep.exports.model import Model
from dpsweep.files import read_json, write_json
from dpsweep.gradients.tape import Tape
from dpsweep.models.checkpoints import load_pretrained, their_class
from dpsweep.models.dropout import Dropout
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Input, Inputs

_BASE = "AutoModel"
# They differ in length, so that a batch of them is padded.
_PAIRS = (("It is not so, is it", "no"), ("Yes", "so"))
_TOLERANCE = 1e-3
# transformers 4 reads rotary positions from other keys, which differ by family, and silently takes its defaults.
_OLDER_KEYS = {
    ("full_attention", "rope_theta"): ("rope_theta", "global_rope_theta", "rotary_emb_base"),
    ("full_attention", "partial_rotary_factor"): ("partial_rotary_factor", "rotary_pct"),
    ("sliding_attention", "rope_theta"): ("local_rope_theta", "rope_local_base_freq"),
}


def _save_tokenizer(model: Model, name: str, revision: str | None, folder: Path) -> int:
    """Return the id that it pads with."""
    types = ["token_type_ids"] * (model.network.encoder.shape.token_types > 1)
    options: dict[str, Any] = {"model_max_length": model.settings.max_length}
    options["model_input_names"] = ["input_ids", *types, "attention_mask"]
    options["padding_side"] = "left" if model.task.generates and not model.tokenizer.decoder_start else "right"
    template = model.tokenizer.chat.get("chat_template") if getattr(model.task, "prompted", False) else None
    options["split_special_tokens"] = template is None  # A template's own special tokens must stay whole.
    if model.task.labels_words and model.tokenizer.byte_level and not model.needs_spaced_words:
        options["add_prefix_space"] = True
    tokenizer = load_pretrained("AutoTokenizer", name, revision, **options)
    tokenizer.chat_template, tokenizer.sanitize_control_tokens = template, template is not None
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(folder)
    # transformers 4 and 5 both know this class, which takes tokenizer.json as it is. That lists the extra tokens too.
    saved = read_json(folder / "tokenizer_config.json") | {"tokenizer_class": "PreTrainedTokenizerFast"}
    saved.pop("extra_special_tokens", None)
    write_json(folder / "tokenizer_config.json", saved)
    return tokenizer.pad_token_id


def _configuration(model: Model, name: str, revision: str | None, padding_id: int) -> Any:
    config = model.network.encoder.their_config(name, revision)
    # A decoder's classifier finds the last token by this id, and not by the attention mask.
    if model.network.pooling == "last" or getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = padding_id
    if labels := dict(enumerate(model.network.their_labels(model.task.labels))):
        config.id2label, config.label2id = labels, {label: index for index, label in labels.items()}
    config.problem_type = model.task.problem_type
    return config


def _add_older_keys(file: Path) -> None:
    config = read_json(file)
    if rotary := config.get("rope_parameters"):
        by_layer = {"full_attention": rotary} | rotary
        for (layer, key), older in _OLDER_KEYS.items():
            if value := by_layer.get(layer, {}).get(key):
                config |= dict.fromkeys(older, value)
        if by_layer["full_attention"].get("rope_type", "default") != "default":
            config["rope_scaling"] = by_layer["full_attention"]
        write_json(file, config)


def _unfit_for(loader: str, base: Any) -> dict[str, torch.Tensor] | None:
    """Give a base model's weights with a head of a wrong size. Without one, `loader` would draw a head at random."""
    if type(base.config) not in their_class(loader)._model_mapping:
        return None
    with torch.device("meta"):
        names, prefix = their_class(loader).from_config(base.config).state_dict(), f"{base.base_model_prefix}."
    head = {name: torch.zeros(1, 1, 1) for name in names if not name.startswith(prefix)}
    return head | {prefix + name: weight for name, weight in base.state_dict().items()}


def save_for_transformers(model: Model, name: str, revision: str | None, folder: Path) -> tuple[str, bool]:
    """Return the class that loads it, and whether that also gives our output when it is padded on the left.

    `name` is the pretrained model, whose tokenizer is taken over.
    """
    network, padding_id = model.network, _save_tokenizer(model, name, revision, folder)
    for loader in network.loaders:
        if (theirs := network.their_model(loader, _configuration(model, name, revision, padding_id))) is None:
            continue
        theirs.save_pretrained(folder, state_dict=_unfit_for(network.loaders[0], theirs) if loader == _BASE else None)
        _add_older_keys(folder / "config.json")
        network.save_beside(folder, model.settings)
        theirs, tokenizer = (load_pretrained(part, str(folder), None) for part in (loader, "AutoTokenizer"))
        if _gives_our_output(model, theirs, tokenizer, "right"):
            return loader, _gives_our_output(model, theirs, tokenizer, "left")
    raise UserError(
        "transformers does not reproduce this model's output, so nothing was exported. "
        "Have the pretrained model's files changed? `dpsweep predict` still works with the run."
    )


def _writes_as_we_do(model: Model, theirs: Any, given: Any) -> bool:
    """Compare an encoder-decoder's logits for its first token."""
    start, sources = model.tokenizer.decoder_start, model.tokenizer.subwords([text for text, _ in _PAIRS])
    framed = [model.tokenizer.single.around(source.ids)[0] for source in sources]
    rows = [Input(ids + start, [0] * len(ids) + [1] * len(start), [len(ids + start) - 1], [0], 1.0) for ids in framed]
    batch = Batch.of(Inputs.of([[row] for row in rows]), np.arange(len(rows)), torch.device("cpu"))
    found = theirs(**given, decoder_input_ids=torch.tensor([start] * len(rows))).logits[:, -1]
    expected = model.network(batch, Tape(), Dropout())
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())


@torch.no_grad()
def _gives_our_output(model: Model, theirs: Any, tokenizer: Any, side: str) -> bool:
    """Send a padded batch through the export, as a user will, and the same texts through our network."""
    ours, network = model.tokenizer, model.network
    padded = {"padding": True, "padding_side": side, "return_tensors": "pt"}
    if model.task.labels_words:
        texts = [" ".join(pair).split() for pair in _PAIRS]
        spaced = [[" " * model.needs_spaced_words + word for word in words] for words in texts]
        given = tokenizer(spaced, is_split_into_words=True, **padded)
        framed = [ours.single.around([part for word in ours.word_subwords(words) for part in word]) for words in texts]
    elif ours.decoder_start:
        return _writes_as_we_do(model, theirs, tokenizer([text for text, _ in _PAIRS], **padded))
    else:
        given = tokenizer(*map(list, zip(*_PAIRS, strict=True)), **padded)
        framed = [ours.pair.around(*(text.ids for text in ours.subwords(pair))) for pair in _PAIRS]
    inputs = Inputs.of([[Input(ids, types, list(range(len(ids))), ids, 1.0)] for ids, types, _ in framed])
    batch, real = Batch.of(inputs, np.arange(len(inputs)), torch.device("cpu")), given["attention_mask"].bool()
    if not torch.equal(given["input_ids"][real], batch.token_ids):
        return False
    if model.task.generates and "position_ids" in inspect.signature(theirs.forward).parameters:  # As `generate` does.
        given["position_ids"] = (real.cumsum(1) - 1).clamp(min=0)
    if theirs is theirs.base_model:
        found = theirs(**given).last_hidden_state[real]
        expected = network.encoder.states(batch, Tape(), Dropout(), None, network.encoder.shape.layers)
    else:
        found, expected = network.their_logits(theirs(**given)), network(batch, Tape(), Dropout())
        found = found if network.per_input else found[real]
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())
