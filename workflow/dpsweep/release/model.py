"""A trained model with all that it needs to label new examples."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from dpsweep.models.network import Network
from dpsweep.study.model import Compute
from dpsweep.study.settings import Training
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.device import open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.predict import logits_and_losses


@dataclass
class Model:
    """`columns` are those that the study named for the model's input."""

    kind: str
    task: TaskKind
    settings: Training
    columns: dict[str, str]
    tokenizer: Tokenizer
    network: Network

    def label(self, examples: pd.DataFrame) -> tuple[list[Any], int]:
        """A prediction for each example, and how many were cut at the length limit."""
        examples = self.task.with_any_targets(examples)
        encoded = self.task.encode(examples, self.tokenizer, self.settings)
        with open_runtime(Compute(), self.settings.precision) as runtime:
            feed, network = Feed(Inputs.of(encoded), runtime), self.network.to(runtime.device)
            logits, _ = runtime.within_memory(lambda: logits_and_losses(network, feed))
        predictions = self.task.decode(examples, feed.inputs, logits, self.settings)
        return predictions, sum(inputs[0].truncated for inputs in encoded)
