"""A model comes from a folder, from the Hugging Face Hub or from a file of word vectors."""

import json
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.models.adapters import base_of
from dpsweep.models.architecture import ONLY_GENERATES, Architecture, describe


class ModelSource(BaseModel):
    """It names a transformer, or for a BiLSTM either word `vectors` or random ones of `dimensions` for `name`'s tokens.

    With `layers`, only so many of a transformer's layers are kept, from the bottom. With `head`, its head for
    answering questions is kept too. With `reader`, it is prepared for a mixed head, and `prefix` replaces its prompt.
    `generates` says whether its task does.
    """

    name: str
    revision: str | None = None
    vectors: str | None = None
    layers: int | None = None
    dimensions: int | None = None
    head: bool = False
    reader: bool = False
    prefix: str | None = None
    generates: bool = True
    data_dir: Path

    def kept_of(self, shape: Architecture) -> Architecture:
        if shape.has_two_sides and not self.generates:
            raise UserError(f"'{self.name}' {ONLY_GENERATES}")
        if shape.has_two_sides and self.layers:
            raise UserError(f"'{self.name}' has both an encoder and a decoder, and is used whole. Remove 'layers'.")
        if self.layers and self.layers > shape.layers:
            raise UserError(f"'{self.name}' has {shape.layers} layers, not {self.layers}. Lower 'layers'.")
        return replace(shape, layers=self.layers or shape.layers)


class ModelUnavailable(UserError):
    """The Hub did not supply the model."""


def access_advice(error: BaseException | None) -> str | None:
    """Say what to do if the Hub refused access. transformers gives that refusal as the cause of its own error."""
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

    log_in = "run `hf auth login` or set HF_TOKEN."
    if isinstance(error, GatedRepoError):
        return f"The model is gated: accept its terms on its page, then {log_in}"
    if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403):
        return f"The model is private or does not exist. Check the name; if it is private, {log_in}"
    return access_advice(error.__cause__) if error else None


def model_file(name: str, revision: str | None, file: str) -> Path | None:
    """Find or download one of a model's files, or give None if it has no such file."""
    if Path(name).is_absolute():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The client raises many unrelated types.
        cached = try_to_load_from_cache(name, file, revision=revision) if "/" in name.strip("/") else None
        if isinstance(error, RemoteEntryNotFoundError) or not isinstance(cached, str | None):  # It is known to lack it.
            return None
        advice = access_advice(error) or "Check the name and the network, or download the model and name its folder."
        raise ModelUnavailable(
            f"'{name}' is not a folder, and the Hugging Face Hub did not supply it ({type(error).__name__}). {advice}"
        ) from None


def look_up(name: str, revision: str | None) -> tuple[Architecture, str | None]:
    """Give the architecture and, for a Hub model, the commit that `revision` stands for now."""
    if base := base_of(name):
        return look_up(*base)[0], None
    if (path := model_file(name, revision, "config.json")) is None:
        raise UserError(f"{name} holds no config.json. Name a model written by `save_pretrained`.")
    try:
        config = read_json(path)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Download the model again.") from None
    return describe(config, name), None if Path(name).is_absolute() else path.parent.name
