"""Where a model comes from."""

from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from dpsweep.errors import UserError
from dpsweep.models.architecture import Architecture


class ModelSource(BaseModel):
    """A transformer, or for a BiLSTM either word `vectors` or random ones of `dimensions` for `name`'s tokens.

    With `layers`, only so many of a transformer's layers are kept, from the bottom.
    """

    name: str
    revision: str | None = None
    vectors: str | None = None
    layers: int | None = None
    dimensions: int | None = None
    data_dir: Path

    def kept_of(self, shape: Architecture) -> Architecture:
        if self.layers and self.layers > shape.layers:
            raise UserError(f"'{self.name}' has {shape.layers} layers, not {self.layers}. Lower 'layers'.")
        return replace(shape, layers=self.layers or shape.layers)
