"""Writing a text, the completion of a prompt, or the replies of a conversation. The loss is their tokens' mean."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dpsweep.data.completions import GenerationRows
from dpsweep.data.conversations import ASSISTANT, USER, Turn, restored_turns
from dpsweep.errors import UserError
from dpsweep.metric import Metric
from dpsweep.metrics.bootstrap import Tally
from dpsweep.metrics.generation import ROUGES, bleu, chrf, rouge
from dpsweep.registry import register_kind
from dpsweep.study.settings import HEAD_SETTINGS, Training, Windows
from dpsweep.tasks.base import Problem, TaskKind
from dpsweep.tasks.framing import CannotFrame, Templated, framing_of
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer

_LEAST_PROMPT = 8
_LARGEST_LOSS = 700.0  # Past this, its exponential is no float.
_TO_GENERATE = """\
{advice}

```python
import torch

prompt = {prompt!r}
{framed}
ids = torch.tensor([given])
written = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids){begun})
text = tokenizer.decode(written[0{new}], skip_special_tokens=True).strip()
```

In training, a prompt of more than {room} subwords lost its oldest turns or its middle."""
_BY_TEMPLATE = (
    "The chat template frames a prompt as training did. It reads a special token in a turn as plain text under "
    "transformers 5.27 and later, and as that token under earlier versions."
)
_BY_IDS = (
    "Frame a prompt as training did, since a pipeline does not. The tokenizer reads a special token in a text as plain "
    "text."
)


def _conversations(examples: pd.DataFrame) -> Iterator[list[Turn]]:
    """Data that version 0.2 prepared has no `turns`."""
    for row in examples.reindex(columns=["prompt", "completion", "turns"]).itertuples():
        if isinstance(row.turns, list | np.ndarray):
            yield restored_turns(row.turns)
        else:
            asked = [{"role": USER, "content": row.prompt}] if isinstance(row.prompt, str) else []
            yield [*asked, {"role": ASSISTANT, "content": row.completion}]


@dataclass
class Generation(TaskKind):
    """Only texts with a prompt are generated, and so only a `prompted` task has more scores than perplexity."""

    prompted: bool = False

    readout = "next_token"
    generates = True
    record = "one text, with its prompt"
    pipeline_tag = "text-generation"
    references: ClassVar[tuple[str, ...]] = ("epsilon_0",)
    unread = (*HEAD_SETTINGS, "head_learning_rate")
    described: ClassVar[tuple[Metric, ...]] = (
        Metric("perplexity", share=False, lower_is_better=True, companion="bleu"),
        Metric("bleu", "BLEU", companion="perplexity"),
        Metric("chrf", "chrF", companion="perplexity"),
        Metric("rouge_1", "ROUGE-1", companion="perplexity"),
        Metric("rouge_2", "ROUGE-2", companion="perplexity"),
        Metric("rouge_l", "ROUGE-L", companion="perplexity"),
    )

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Self:
        return cls([], prompted=summary["prompted"])

    @classmethod
    def problems(cls, training: Training, strategy: str) -> Iterator[Problem]:
        if strategy == "lstm-head":
            yield "a BiLSTM would read the tokens that it is to predict. Use 'lora', 'last2' or 'full'.", "strategies"
        if training.max_new_tokens > training.max_length - _LEAST_PROMPT:
            yield "leaves no room for a prompt. Lower it, or raise 'max_length'.", "max_new_tokens"
        if training.long_texts == "windows":
            yield "texts to generate are only ever cut. Remove this key, and raise 'max_length'.", "long_texts"

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("perplexity", "bleu", "chrf", *ROUGES) if self.prompted else ("perplexity",)

    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        framings, encoded = [framing_of(tokenizer, windows, prompted) for prompted in (False, True)], []
        for number, turns in enumerate(_conversations(examples), 1):
            try:
                encoded.append(framings[len(turns) > 1].inputs(turns))
            except CannotFrame as problem:
                raise UserError(
                    f"Example {number:,}, whose last turn to answer begins {turns[-2:][0]['content'][:40]!r}, "
                    f"{problem}. Change such conversations, or choose another model."
                ) from None
        return encoded

    def unprompted(self, texts: Sequence[str]) -> pd.DataFrame:
        """Make examples of texts that stand alone, as planted secrets do."""
        return pd.DataFrame({"prompt": None, "completion": texts})

    def to_generate(self, examples: pd.DataFrame) -> np.ndarray:
        return np.flatnonzero(examples["prompt"].notna())

    def decode(self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[Any], settings: Training) -> list[Any]:
        """In place of logits come the generated texts."""
        return list(logits)

    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[Any], settings: Training
    ) -> dict[str, list[Any]]:
        return {"tokens": np.diff(inputs.target_bounds[inputs.example_bounds]).tolist()}

    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        return examples.assign(completion="")

    def gold(self, examples: pd.DataFrame) -> list[Any]:
        return examples["completion"].tolist()

    def texts(self, examples: pd.DataFrame) -> list[str]:
        pairs = zip(examples["prompt"].fillna(""), examples["completion"], strict=True)
        return [f"{prompt} || {completion}" if prompt else completion for prompt, completion in pairs]

    def scores_of_loss(self, loss: float) -> dict[str, float]:
        return {"perplexity": math.exp(min(loss, _LARGEST_LOSS))}

    def score(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, float]:
        """Rows with one prompt are one case for BLEU and chrF, with several references. None stands for no text."""
        rows = [row for row in self.to_generate(examples) if isinstance(predictions[row], str)]
        if not rows:
            return {}
        asked, written = examples.iloc[rows], [predictions[row] for row in rows]
        references: dict[tuple[str, str], list[str]] = defaultdict(list)
        for prompt, text, reference in zip(asked["prompt"], written, asked["completion"], strict=True):
            references[prompt, text].append(reference)
        cases = [text for _, text in references], list(references.values())
        scores = {"bleu": bleu(*cases), "chrf": chrf(*cases)}
        return scores | {name: float(values.mean()) for name, values in rouge(written, self.gold(asked)).items()}

    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        asked = examples["prompt"].notna().to_numpy()
        scores = rouge(predictions, self.gold(examples)) if self.prompted else {}
        return {name: Tally.ratio(values * asked, asked) for name, values in scores.items()}

    @property
    def sample_prompt(self) -> str:
        return "A prompt." if self.prompted else ""

    def reading(self, settings: Training, tokenizer: Tokenizer, spaced_words: bool) -> str:
        framing = framing_of(tokenizer, settings, self.prompted)
        return _TO_GENERATE.format(
            advice=_BY_TEMPLATE if isinstance(framing, Templated) else _BY_IDS,
            prompt=self.sample_prompt,
            framed=framing.snippet(self.prompted),
            begun=f", decoder_input_ids=torch.tensor([{start}])" if (start := tokenizer.decoder_start) else "",
            new="" if tokenizer.decoder_start else ", len(given) :",
            room=framing.room,
        )


register_kind("generation", GenerationRows, Generation)
