"""A trained model with all that it needs to label new examples."""

from dataclasses import dataclass

import pandas as pd

from dpsweep.models.architecture import PACKED_FAMILIES
from dpsweep.models.network import Network
from dpsweep.study.model import Compute
from dpsweep.study.settings import Training
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.split import Split
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.centres import Centres
from dpsweep.training.device import open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.predict import predicted_columns
from dpsweep.training.writing import Decoding


@dataclass
class Model:
    """`columns` are those that the study named for the model's input."""

    kind: str
    task: TaskKind
    settings: Training
    columns: dict[str, str]
    tokenizer: Tokenizer
    network: Network
    centres: Centres | None = None

    @property
    def needs_spaced_words(self) -> bool:
        """Not every tokenizer of bytes can put the space before a word itself, as RoBERTa's does."""
        return self.tokenizer.byte_level and self.network.encoder.shape.family not in PACKED_FAMILIES

    def label(self, examples: pd.DataFrame, decoding: Decoding | None = None) -> pd.DataFrame:
        """Give each example's `prediction` and any `confidence`, and whether it was `truncated` at the length limit."""
        examples = self.task.with_any_targets(examples)
        encoded = self.task.encode(examples, self.tokenizer, self.settings)
        with open_runtime(Compute(), self.settings.precision) as runtime:
            feed, network = Feed(Inputs.of(encoded), runtime), self.network.to(runtime.device)
            decoding = decoding or Decoding.of(self.settings)
            found = predicted_columns(network, feed, Split(self.task, examples), self.settings, decoding)
        columns = {name: found[name] for name in ("prediction", "confidence") if name in found}
        return pd.DataFrame(columns | {"truncated": [inputs[0].truncated for inputs in encoded]}, index=examples.index)
