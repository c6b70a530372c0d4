"""A model comes from a folder, from the Hugging Face Hub or from a file of word vectors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def from_the_hub(name: str) -> Iterator[None]:
    """Download quietly, and turn a failure into advice."""
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            yield
    except Exception as error:  # The client raises many unrelated types.
        advice = access_advice(error) or "Check the name and the network, or download the model and name its folder."
        raise ModelUnavailable(
            f"'{name}' is not a folder, and the Hugging Face Hub did not supply it ({type(error).__name__}). {advice}"
        ) from None


def _config_file(name: str, revision: str | None) -> Path:
    if Path(name).is_absolute():
        if not (Path(name) / "config.json").is_file():
            raise UserError(f"{name} holds no config.json. Name a folder written by `save_pretrained`.")
        return Path(name) / "config.json"
    from huggingface_hub import hf_hub_download

    with from_the_hub(name):
        return Path(hf_hub_download(name, "config.json", revision=revision))


def look_up(name: str, revision: str | None) -> tuple[Architecture, str | None]:
    """Give the architecture and, for a Hub model, the commit that `revision` stands for now."""
    if base := base_of(name):
        return look_up(*base)[0], None
    path = _config_file(name, revision)
    try:
        config = read_json(path)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Download the model again.") from None
    return describe(config, name), None if Path(name).is_absolute() else path.parent.name


def weights_path(cache_dir: Path, digest: str) -> Path:
    return cache_dir / "models" / f"{digest}.safetensors"
