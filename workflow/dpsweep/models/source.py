"""Where a model comes from."""

from pathlib import Path

from pydantic import BaseModel


class ModelSource(BaseModel):
    """A transformer, or for a BiLSTM either word `vectors` or random ones of `dimensions` for `name`'s tokens."""

    name: str
    revision: str | None = None
    vectors: str | None = None
    dimensions: int | None = None
    data_dir: Path
