"""A trained model with all that it needs to label new examples."""

from dataclasses import dataclass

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

    def label(self, examples: pd.DataFrame) -> pd.DataFrame:
        """Each example's `prediction` and `confidence`, and whether it was `truncated` at the length limit."""
        examples = self.task.with_any_targets(examples)
        encoded = self.task.encode(examples, self.tokenizer, self.settings)
        with open_runtime(Compute(), self.settings.precision) as runtime:
            feed, network = Feed(Inputs.of(encoded), runtime), self.network.to(runtime.device)
            logits, _ = runtime.within_memory(lambda: logits_and_losses(network, feed))
        columns = {
            "prediction": self.task.decode(examples, feed.inputs, logits, self.settings),
            "confidence": self.task.certainty(examples, feed.inputs, logits, self.settings)["confidence"],
            "truncated": [inputs[0].truncated for inputs in encoded],
        }
        return pd.DataFrame(columns, index=examples.index)
