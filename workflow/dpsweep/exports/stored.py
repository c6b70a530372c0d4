"""The files of an exported model."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from dpsweep.errors import UserError
from dpsweep.exports.adapter import save_adapter
from dpsweep.exports.hub_format import save_for_transformers
from dpsweep.exports.model import Model
from dpsweep.files import read_json, write_json
from dpsweep.models.architecture import stored_architecture
from dpsweep.models.backbones import assemble, backbone_class
from dpsweep.models.backbones.base import Weights, under
from dpsweep.models.network import Usage
from dpsweep.models.store import Pretrained, network_for
from dpsweep.provenance import required
from dpsweep.registry import task_kind
from dpsweep.study.settings import Training, Windows
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.centres import Centres

FORMAT_VERSION = 5
# Our description, the head, and the tokenizer exactly as training used it stand beside transformers' files.
OURS, _HEAD = Path("dpsweep", "model.json"), Path("dpsweep", "head.safetensors")
_WEIGHTS = "model.safetensors"
_OF_THE_MODEL = ("unknown_id", "end_id", "contract", "decoder_start", "chat", "architecture")
_TO_PREDICT = {*Windows.model_fields, "max_answer_length", "beams", "lstm_size", "precision", "valid_tags"}


def _padding(model: Model, left_agrees: bool) -> str:
    if model.task.generates and not model.tokenizer.decoder_start:
        return "Pad a batch on the left, as the tokenizer does." if left_agrees else "Generate one text at a time."
    return "Pad a batch on either side." if left_agrees else "Pad a batch on the right only, as the tokenizer does."


def _save(weights: Weights, file: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    save_file({name: weight.contiguous() for name, weight in weights.items()}, file)


def save_model(model: Model, pretrained: Pretrained, folder: Path) -> Usage:
    network, known = model.network, pretrained.description
    description = {
        "format": FORMAT_VERSION,
        "kind": model.kind,
        "task": {key: value for key, value in asdict(model.task).items() if key != "prepared"},
        "settings": model.settings.model_dump(include=_TO_PREDICT) | network.exported_settings,
        "columns": model.columns,
        "lstm": network.lstm is not None,
    } | {key: known[key] for key in _OF_THE_MODEL if key in known}
    (folder / OURS.parent).mkdir(exist_ok=True)
    shutil.copyfile(pretrained.folder / "tokenizer.json", folder / OURS.with_name("tokenizer.json"))
    if model.centres:
        model.centres.copy_to(folder / OURS.parent)
    if network.form == "mixed":
        from dpsweep.exports.onnx_format import save_for_onnx  # No other export needs ONNX.

        _save(network.merged_weights(), folder / _WEIGHTS)
        library, text = save_for_onnx(model, pretrained.source.name, known["revision"], folder / _WEIGHTS)
        usage = Usage(library, f"{text}\n\n{model.task.reading(model.settings, model.tokenizer, False)}")
    elif network.lstm is None:
        loader, left_agrees = save_for_transformers(model, pretrained.source.name, known["revision"], folder)
        _save(network.head_to_export(), folder / _HEAD)
        description["class"], (library, text) = loader, network.usage(loader)
        reading = model.task.reading(model.settings, model.tokenizer, model.needs_spaced_words)
        parts = text, reading, _padding(model, left_agrees), save_adapter(model, pretrained, loader, folder)
        usage = Usage(library, "\n\n".join(filter(None, parts)))
    else:
        _save(network.state_dict(), folder / _WEIGHTS)
        usage = Usage(None, "transformers has no class for this model, which has a BiLSTM.")
    for file in folder.rglob("*.safetensors"):
        file.chmod(folder.stat().st_mode & 0o666)  # safetensors ignores the user's umask.
    write_json(folder / OURS, description)
    return usage


def _weights(folder: Path, description: dict[str, Any]) -> Weights:
    if description["lstm"] or description["settings"].get("features") == "mixed":
        return {name.removeprefix("encoder."): part for name, part in load_file(required(folder / _WEIGHTS)).items()}
    if not (loader := description.get("class", "AutoModel")).startswith("AutoModel"):
        raise UserError(f"dpsweep exports no model as '{loader}'. Copy or export it again.")
    weights = backbone_class(stored_architecture(description["architecture"])).exported_weights(folder, loader)
    if "class" in description:
        return weights | load_file(required(folder / _HEAD))
    # Up to format 3, a BERT-like model had its head only where transformers or sentence-transformers reads it.
    if description["settings"].get("pooling") == "mean":
        head = under(load_file(required(folder / "head" / _WEIGHTS)), "linear")
        weights |= {f"head.{part}": weight for part, weight in head.items()}
    return weights


def load_model(folder: Path) -> Model:
    description = read_json(folder / OURS)
    if description["format"] > FORMAT_VERSION:
        raise UserError(f"{folder} was exported by a newer dpsweep. Upgrade.")
    task, settings = task_kind(description["kind"])(**description["task"]), Training(**description["settings"])
    backbone, above = assemble(stored_architecture(description["architecture"]), _weights(folder, description), folder)
    strategy = "lstm-head" if description["lstm"] else "head" if settings.features == "mixed" else "full"
    network = network_for(task, backbone, above, strategy, settings, seed=0)
    if missing := sorted(network.head_to_export().keys() - above.keys()):
        raise UserError(f"{folder} lacks {len(missing)} weights, such as '{missing[0]}'. Copy or export it again.")
    network.load_exported(above)
    network.tokenizer = Tokenizer(folder / OURS.parent)
    network.follow(network.tokenizer.contract)
    centres = Centres.of(folder / OURS.parent)
    return Model(description["kind"], task, settings, description["columns"], network.tokenizer, network, centres)
