"""Any number of labels, or none, for a text or a pair of texts. Each label is a decision of its own."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from dpsweep.data.example_types import Example
from dpsweep.data.joined_labels import SURE_MARKS, labels_with_marks, marks_between, split_labels
from dpsweep.data.row_reader import AS_THEY_ARE
from dpsweep.data.table import Row, Table, first_named, how_to_rule_out, how_to_state, plain
from dpsweep.data.values import BadValue, Unusable, as_flag, as_label, label_cell
from dpsweep.errors import UserError
from dpsweep.metric import Metric
from dpsweep.metrics.bootstrap import Tally
from dpsweep.registry import register_kind
from dpsweep.study.model import MAX_LABELS
from dpsweep.study.settings import Training
from dpsweep.tasks.balancing import logit_histograms, threshold_shift
from dpsweep.tasks.base import MACRO_F1, ClassCounts
from dpsweep.tasks.inputs import Inputs, bounds_of
from dpsweep.tasks.kinds.classification import SCORE, Classification, ClassificationRows, mean_logits, refuse_unsplit
from dpsweep.tasks.tokenizer import Tokenizer

if TYPE_CHECKING:
    from torch import Tensor

    from dpsweep.tasks.batch import Batch

_STRAY_CELLS = 20
_NUMBERED = re.compile(r"(.{2,}?)[ _.#/-]*\d*")


@dataclass(slots=True, kw_only=True)
class TextWithLabels(Example):
    text: str
    text_pair: str | None
    label: list[str]

    @property
    def inputs(self) -> dict[str, Any]:
        return {"text": self.text, "text_pair": self.text_pair}

    @property
    def gold(self) -> list[str]:
        return self.label

    @property
    def labels(self) -> list[str]:
        return self.label

    def relabel(self, spelling: Mapping[str, str]) -> None:
        self.label = sorted({spelling.get(label, label) for label in self.label})


def _label_cells(table: Table, columns: Sequence[str]) -> tuple[Counter[str], int]:
    """How often the commonest texts stand in these columns, and how many cells hold a list of several labels."""
    texts: Counter[str] = Counter()
    lists = 0
    for row in (row for row in table.rows() if not row.left_out):
        for column in columns:
            with suppress(BadValue):  # It is refused later, with its line.
                if isinstance(cell := label_cell(row.values.get(column)), list):
                    lists += len(cell) > 1
                else:
                    texts[as_label(cell)] += 1
    return Counter(dict(texts.most_common(MAX_LABELS))), lists


def _flag(row: Row, column: str) -> bool | None:
    """A survey's tick may repeat the name of its option, with which the column's name ends."""
    cell = row.values.get(column)
    flag = as_flag(cell)
    return True if flag is None and isinstance(cell, str) and column.endswith(cell.strip()) and cell[1:] else flag


def _ask_about_odd_flags(table: Table, flags: list[str]) -> None:
    """Ask about the few columns of flags whose names do not begin as the others do."""
    starts = [re.split(r"[\W_]", name)[0] for name in flags]
    alike = [name for name, start in zip(flags, starts, strict=True) if starts.count(start) > max(2, len(flags) / 2)]
    if alike and (odd := [name for name in flags if name not in alike]):
        table.questions.append(
            f"{table.path}: is {' or '.join(map(repr, odd))} a label, like '{alike[0]}'? If so: "
            f"{how_to_state(label_columns=flags)} If not, {how_to_rule_out(*odd)}"
        )


def _flag_columns(table: Table, columns: list[str], beside: str | None) -> list[str]:
    """The longest run of columns that say yes or no, or the run that holds the column `beside`."""
    seen: dict[str, Counter[bool | None]] = {column: Counter() for column in columns}
    for row in (row for row in table.rows() if not row.left_out):
        for column in (column for column in columns if seen[column][None] <= _STRAY_CELLS):
            with suppress(BadValue):
                seen[column][_flag(row, column)] += 1
    # A stray cell is refused later, with its line. It must not make the column's label vanish.
    flags = {column for column, said in seen.items() if said[None] <= min(_STRAY_CELLS, said[True] / 4)}
    runs = [list(run) for are_flags, run in groupby(columns, flags.__contains__) if are_flags]
    runs = [[name for name in run if seen[name][True] and seen[name][False]] for run in runs if beside in (None, *run)]
    return max(runs, key=len, default=[])


def _numbered_columns(table: Table, columns: list[str], stems: list[str]) -> list[str]:
    """Such as `label`, `label2` and `label3`, unless they often agree, as those of several raters do."""
    stem_of = {column: plain(match[1]) for column in columns if (match := _NUMBERED.fullmatch(column))}
    stem = next((stem for name in stems if (stem := stem_of.get(name, name)) in stem_of.values()), None)
    found = [column for column in stem_of if stem_of[column] == stem]
    rows = [[str(cell) for name in found if (cell := row.values.get(name)) not in (None, "")] for row in table.head()]
    return found if 5 * sum(len(set(cells)) < len(cells) for cells in rows) < len(rows) else []


class MultiLabelRows(ClassificationRows):
    usual_names: ClassVar = ClassificationRows.usual_names | {
        "label": "labels label intents categories topics tags classes category class target "
        "intent topic themes emotions accept cats tag"
    }
    fields: ClassVar = {"text": "text", "text_pair": "text", "label": "texts"}

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        layout = table.layout
        listed = (label for label in table.labels if split_labels(label, layout.between_labels) != [label])
        self._whole = (*layout.whole_labels, *listed)

    @classmethod
    def find_columns(cls, table: Table, matches: Callable[[str], list[str]]) -> None:
        named, texts = matches("label")[:1], matches("text")[:1] + matches("text_pair")[:1]
        free = [name for name in table.columns if name in named or (name in table.free_columns() and name not in texts)]
        columns = table.layout.label_columns
        flags = _flag_columns(table, columns or free, None if columns else next(iter(named), None))
        if len(flags) > (0 if columns else 1):
            table.guess(label_columns=flags, flags=True)
            _ask_about_odd_flags(table, [] if columns else flags)
        if len(numbered := _numbered_columns(table, free, named or cls.usual_names["label"].split())) > 1:
            table.guess(label_columns=numbered)
        if columns := table.layout.label_columns:
            table.roles["label"] = columns[0]
        if table.layout.flags:
            return
        cells, _ = _label_cells(table, columns or named)
        marks = marks_between(cells)
        # Beside another mark, a comma is part of a name unless it too parts labels from labels.
        has_others = any(len(split_labels(cell, ";|" + marks.replace(",", ""))) > 1 for cell in cells)
        comma = "," if "," in marks or not has_others or not any("," in cell for cell in cells) else ""
        table.guess(between_labels="".join(dict.fromkeys(f";|{comma}{marks}")))
        in_names = [", "] * ("," in table.layout.between_labels and not has_others)
        in_names += [mark for mark in marks if mark not in SURE_MARKS]
        if in_names and not table.labels:
            table.guess(whole_labels=[label for mark in in_names for label in labels_with_marks(cells, mark)])

    @classmethod
    def recognises(cls, table: Table) -> bool:
        layout = table.layout
        if layout.flags:  # Two flags, or flags beside a label, may say anything.
            is_named = "label" in table.named or first_named(
                table.columns, *ClassificationRows.usual_names["label"].split()
            )
            return len(layout.label_columns) > 2 and not (
                is_named or any(map(table.holds_categories, table.free_columns()))
            )
        cells, several = _label_cells(table, [table.roles["label"]])
        are_numbers = all(map(SCORE.fullmatch, filter(None, cells)))  # Their commas may be decimal.
        marks = "".join(mark for mark in marks_between(cells) if mark in SURE_MARKS and not are_numbers)
        whole = tuple(layout.whole_labels)
        several += sum(count for cell, count in cells.items() if len(split_labels(cell, marks, whole)) > 1)
        return bool(layout.label_columns) or several > max(2, cells.total() / 50)

    def _flagged(self, row: Row) -> list[str]:
        flags = {column: _flag(row, column) for column in self.table.layout.label_columns}
        for column in (column for column, flag in flags.items() if flag is None):
            raise BadValue(f"expected 1 or 0 under '{column}', found '{str(row.values[column])[:40]}'.")
        return sorted(as_label(column) for column, flag in flags.items() if flag)

    def _labels(self, row: Row) -> list[str]:
        layout = self.table.layout
        if layout.flags:
            return self._flagged(row)
        cells = [row.values.get(column) for column in layout.label_columns] or [self.cell(row, "label")]
        if cells[0] is None and row.cells is None and not layout.label_columns:
            raise Unusable("no gold label")  # A blank cell has no labels, but JSON's null was never labelled.
        labels: list[str] = []
        for cell in cells:
            if cell in self._whole or not isinstance(cell := label_cell(cell), list):
                cell = split_labels(as_label(cell), layout.between_labels, self._whole)
            labels += filter(None, map(as_label, cell))
        if len(labels) > len(set(labels)) and set(labels) <= {"0", "1", "true", "false"}:
            raise BadValue("this is a flag for each label. List the names of those that apply instead.")
        return sorted(set(labels))

    def example(self, row: Row, **about: Any) -> Example:
        inputs, labels = self.inputs(row), self._labels(row)
        if not inputs["text"]:
            raise Unusable("no text")
        return TextWithLabels(**inputs, label=labels, **about)

    def finish(self, examples: list[Example]) -> list[Example]:
        examples = super().finish(examples)
        if not self.table.layout.row_per_label:
            return examples
        # The rows of two groups are never joined, so one person's row changes no other person's example.
        joined: dict[tuple[Any, ...], Any] = {}
        for example in examples:
            key = example.group, example.translation, example.language, *example.inputs.values()
            first = joined.setdefault(key, example)
            first.label = sorted({*first.label, *example.labels})
        return list(joined.values())

    def review(self, examples: list[Example]) -> None:
        self.ask_about_other_texts("text", "text_pair")

    @classmethod
    def label_set(cls, places: dict[str, str]) -> list[str]:
        refuse_unsplit(places)
        for label in (label for label in places if sum(map(label.count, "([{")) > sum(map(label.count, ")]}"))):
            raise UserError(
                f"{places[label]}: the label '{label[:80]}' has half of a pair of brackets, so a list seems to be cut "
                f"in the wrong places. Save the bare labels with ';' between. If the label is right, {AS_THEY_ARE}"
            )
        return sorted(places)


def _f1_scores(right: np.ndarray, wanted: np.ndarray, given: np.ndarray) -> dict[str, float]:
    """As for one label, the mean leaves out a class that is neither wanted nor given."""
    total = wanted + given
    if not total.any():
        return {"micro_f1": 0.0, "macro_f1": 0.0}
    return {"micro_f1": 2 * right.sum() / total.sum(), "macro_f1": (2 * right[total > 0] / total[total > 0]).mean()}


class MultiLabel(Classification):
    record = "one text with its labels"
    problem_type = "multi_label_classification"
    references = ("tfidf",)
    # It is fixed. `balancing` shifts the logits instead.
    threshold: ClassVar[float] = 0.5
    described = (Metric("micro_f1", "micro F1", companion="macro_f1"), MACRO_F1, Metric("subset_accuracy"))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("micro_f1", "macro_f1", "subset_accuracy")

    @property
    def start_bias(self) -> float:
        """It starts as if each text had one label. From zero, the first steps would only learn that most are rare."""
        return -math.log(len(self.labels))

    @classmethod
    def guessing(cls, labels: list[str], train: Counter[str], part: dict[str, Any]) -> dict[str, dict[str, float]]:
        """Score always giving the commonest label, and that alone."""
        wanted = np.array([part["labels"].get(label, 0) for label in labels])
        chosen = np.arange(len(labels)) == np.argmax([train[label] for label in labels])
        return {"majority": _f1_scores(wanted * chosen, wanted, part["examples"] * chosen)}

    @classmethod
    def most_labels(cls, unit: str) -> int | None:
        return None

    @property
    def has_enough_labels(self) -> bool:
        return bool(self.labels)

    def for_the_model(self, inputs: Inputs) -> Inputs:
        """A text still teaches the labels that the model has."""
        numbers = self._model_numbers(inputs)
        known = numbers >= 0
        targets = {"target_labels": numbers[known], "target_positions": inputs.target_positions[known]}
        return replace(inputs, **targets, target_bounds=bounds_of(known)[inputs.target_bounds])

    def targets(self, examples: pd.DataFrame) -> list[list[int]]:
        return [self.label_ids(labels) for labels in examples["label"]]

    def losses(self, logits: "Tensor", batch: "Batch") -> "Tensor":
        """Sum the binary cross-entropy over the labels."""
        import torch.nn.functional as F

        wanted = logits.new_zeros(logits.shape)
        wanted[batch.target_inputs, batch.target_labels] = 1
        return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1)

    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        return self.labels_above_threshold(expit(mean_logits(inputs, logits)))

    def labels_above_threshold(self, probabilities: np.ndarray) -> list[list[str]]:
        return [[self.labels[index] for index in np.flatnonzero(row >= self.threshold)] for row in probabilities]

    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> dict[str, list[Any]]:
        probabilities = expit(mean_logits(inputs, logits))
        confidences = [row[row >= self.threshold].tolist() for row in probabilities]
        return {"confidence": confidences, "probabilities": list(probabilities)}

    def label_tallies(self, inputs: Inputs, logits: Callable[[], Sequence[np.ndarray]]) -> csr_array:
        return logit_histograms(np.concatenate(logits()), super().label_tallies(inputs, logits).toarray() > 0)

    def balancing_shift(self, tally: np.ndarray, deviation: float) -> np.ndarray | float:
        return threshold_shift(tally)

    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        return examples.assign(label=[[]] * len(examples))

    def gold(self, examples: pd.DataFrame) -> list[Any]:
        return list(map(list, examples["label"]))

    def gold_labels(self, examples: pd.DataFrame) -> set[str]:
        return {label for labels in examples["label"] for label in labels}

    def indicators(self, label_lists: Sequence[Sequence[str]]) -> csr_array:
        """Mark each example's labels in a matrix of [examples, labels]."""
        columns = self.label_ids(label for labels in label_lists for label in labels)
        bounds = np.cumsum([0, *map(len, label_lists)])
        return csr_array((np.ones(len(columns)), columns, bounds), shape=(len(label_lists), len(self.classes)))

    def confusion(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> None:
        return None

    def class_counts(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> ClassCounts:
        wanted, given = self.indicators(self.gold(examples)), self.indicators(predictions)
        right, wanted, given = (flags.sum(0).astype(int) for flags in (wanted * given, wanted, given))
        return right, wanted, given

    def _all_right(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> np.ndarray:
        return np.array([set(gold) == set(given) for gold, given in zip(examples["label"], predictions, strict=True)])

    def score(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, float]:
        scores = _f1_scores(*self.class_counts(examples, predictions))
        return scores | {"subset_accuracy": self._all_right(examples, predictions).mean()}

    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        wanted, given = self.indicators(self.gold(examples)), self.indicators(predictions)
        right, total = 2 * wanted * given, wanted + given
        return {
            "micro_f1": Tally.ratio(right.sum(1), total.sum(1)),
            "macro_f1": Tally(right, total),
            "subset_accuracy": Tally.ratio(self._all_right(examples, predictions), np.ones(len(examples))),
        }

    def reading(self, settings: Training, tokenizer: Tokenizer, spaced_words: bool) -> str:
        rule = f"A label applies if the sigmoid of its logit is at least {self.threshold}."
        return f"{rule} {super().reading(settings, tokenizer, spaced_words)}"


register_kind("multilabel", MultiLabelRows, MultiLabel)
