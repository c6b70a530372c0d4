"""The files of an exported model."""

import shutil
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file, save_file

from dpsweep.errors import UserError
from dpsweep.files import read_json, write_json
from dpsweep.models.architecture import Architecture
from dpsweep.models.encoder import Encoder
from dpsweep.models.network import Network
from dpsweep.models.store import Pretrained
from dpsweep.provenance import required
from dpsweep.release.model import Model
from dpsweep.study.settings import Training, Windows
from dpsweep.tasks.split import KINDS
from dpsweep.tasks.tokenizer import Tokenizer

FORMAT_VERSION = 2
# Our description, and the tokenizer exactly as training used it, stand beside transformers' files.
OURS = Path("dpsweep", "model.json")
_WEIGHTS = "model.safetensors"
_TO_PREDICT = {*Windows.model_fields, "max_answer_length", "lstm_size", "precision"}


def save_model(model: Model, pretrained: Pretrained, folder: Path) -> None:
    if model.network.lstm is None:
        from dpsweep.release.hub_format import save_for_transformers

        save_for_transformers(model, pretrained.source.name, pretrained.description["revision"], folder)
    else:
        save_file({name: weight.contiguous() for name, weight in model.network.state_dict().items()}, folder / _WEIGHTS)
    for file in folder.rglob(_WEIGHTS):
        file.chmod(folder.stat().st_mode & 0o666)  # safetensors ignores the user's umask.
    # Centring and the label names are folded into the head. What is left of the scaling is the unit length.
    mean = {"pooling": "mean", "feature_length": model.network.scaling and 1} if model.network.pooling == "mean" else {}
    description = {
        "format": 2 if mean else 1,  # The earliest that can hold the model.
        "kind": model.kind,
        "task": asdict(model.task),
        "settings": model.settings.model_dump(include=_TO_PREDICT) | mean,
        "columns": model.columns,
        "lstm": model.network.lstm is not None,
    }
    write_json(
        folder / OURS, description | {key: pretrained.description[key] for key in ("unknown_id", "architecture")}
    )
    shutil.copyfile(pretrained.folder / "tokenizer.json", folder / OURS.with_name("tokenizer.json"))


def load_model(folder: Path) -> Model:
    description = read_json(folder / OURS)
    if description["format"] > FORMAT_VERSION:
        raise UserError(f"{folder} was exported by a newer dpsweep. Upgrade.")
    task, settings = KINDS[description["kind"]](**description["task"]), Training(**description["settings"])
    encoder, strategy = (
        Encoder(Architecture(**description["architecture"])),
        "lstm-head" if description["lstm"] else "full",
    )
    if settings.pooling == "mean":
        from dpsweep.release.sentence_format import network_weights

        weights = network_weights(folder)
    else:
        weights = load_file(required(folder / _WEIGHTS))
        if not description["lstm"]:
            from dpsweep.release.hub_format import network_name

            weights = {network_name(name): weight for name, weight in weights.items()}
    network = Network(encoder, {}, task.readout, task.outputs, strategy, settings, seed=0)
    network.load_state_dict(weights)
    return Model(description["kind"], task, settings, description["columns"], Tokenizer(folder / OURS.parent), network)
