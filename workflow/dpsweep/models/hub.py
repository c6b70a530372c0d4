"""Finding a pretrained model's files, in a folder or on the Hugging Face Hub."""

import json
from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.models.architecture import Architecture, describe


class ModelUnavailable(UserError):
    """The Hub did not supply the model."""


def _config_file(name: str, revision: str | None) -> Path:
    if Path(name).is_absolute():
        if not (Path(name) / "config.json").is_file():
            raise UserError(f"{name} holds no config.json. Name a folder written by `save_pretrained`.")
        return Path(name) / "config.json"
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(hf_hub_download(name, "config.json", revision=revision))
    except Exception as error:  # The client raises many unrelated types, and each means the same here.
        raise ModelUnavailable(
            f"'{name}' is not a folder, and the Hugging Face Hub did not supply it ({type(error).__name__}). "
            "Check the name and the network, or download the model and name its folder."
        ) from None


def look_up(name: str, revision: str | None) -> tuple[Architecture, str | None]:
    """The architecture and, for a Hub model, the commit that `revision` stands for now."""
    path = _config_file(name, revision)
    try:
        config = read_json(path)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Download the model again.") from None
    return describe(config, name), None if Path(name).is_absolute() else path.parent.name
