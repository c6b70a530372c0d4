"""One label for a text or a pair of texts."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpsweep.data.example_types import Example
from dpsweep.data.joined_labels import marks_between, split_labels, unsplit
from dpsweep.data.row_reader import AS_THEY_ARE, RowReader
from dpsweep.data.table import (
    TEXT_NAMES,
    Row,
    Table,
    how_to_name,
    how_to_rule_out,
    how_to_state,
    is_blank,
    is_prose,
    plain,
)
from dpsweep.data.values import BadValue, Unusable, as_label, as_text, label_cell
from dpsweep.errors import UserError
from dpsweep.registry import register_kind
from dpsweep.study.settings import SPECIAL_TOKENS, Training, Windows
from dpsweep.tasks.balancing import prior_shift
from dpsweep.tasks.base import Labelling, Problem, softmax
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer

SCORE = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)? ?%?")
_SEARCHED_FOR_REPEATS = 20_000
MAX_GRADES = 10
"""Half stars up to five are still classes."""


@dataclass(slots=True, kw_only=True)
class LabelledText(Example):
    text: str
    text_pair: str | None
    label: str

    @property
    def inputs(self) -> dict[str, Any]:
        return {"text": self.text, "text_pair": self.text_pair}

    @property
    def gold(self) -> str:
        return self.label

    @property
    def labels(self) -> list[str]:
        return [self.label]

    def relabel(self, spelling: Mapping[str, str]) -> None:
        self.label = spelling.get(self.label, self.label)


def _refuse_joined_labels(places: dict[str, str]) -> None:
    """Labels that are made of others, or that share a part between the two marks that no name holds."""
    marks, uses = marks_between(places), Counter(part for label in places for part in set(split_labels(label, ";|")))
    for label, place in places.items():
        shares_a_part = len(parts := split_labels(label, ";|")) > 1 and max(map(uses.__getitem__, parts)) > 1
        if shares_a_part or len(split_labels(label, marks)) > 1:
            raise UserError(
                f"{place}: '{label[:80]}' looks like several labels{', with spaces between' * (marks == ' ')}. If a "
                "text may have several, the kind is multilabel: give --kind multilabel. "
                f"If it is one class, {AS_THEY_ARE}"
            )


def refuse_unsplit(places: dict[str, str]) -> None:
    for label in unsplit(places):
        raise UserError(
            f"{places[label]}: '{label[:80]}' is made of other labels. If it means each of them, save them with ';' "
            f"between. If it is a label of its own, {AS_THEY_ARE}"
        )


def _refuse_scores(places: dict[str, str]) -> None:
    numbers = [label for label in places if SCORE.fullmatch(label)]
    fractions = [label for label in numbers if not label.lstrip("-").isdigit()]
    if len(numbers) > MAX_GRADES and 2 * len(fractions) >= len(numbers) - 1:
        raise UserError(
            f"{places[fractions[0]]}: the labels look like scores, not classes: {len(numbers):,} different numbers, "
            f"such as {fractions[0]}. Regression is not supported. Put the scores into a few classes, or if each "
            f"number is a class, {AS_THEY_ARE}"
        )


def _check_numeric_labels(examples: list[Example], table: Table) -> None:
    """`n/a` for a missing number, or each of many scores, would become a class of its own."""
    counts = Counter(example.gold for example in examples)
    numbers = {label for label in counts if re.fullmatch(r"-?[0-9.,]*[0-9]", label)}
    others = [example for example in examples if example.gold not in numbers]
    if len(numbers) > 1 and 0 < len(others) < len(examples) / 2:
        table.notes.append(
            f"{table.name}: most labels are numbers, but {len(others):,} are not, the first at {others[0].place}. "
            "They count as classes; leave a missing label blank."
        )
    if len(numbers) > max(20, len(examples) / 4) and not table.labels and not table.exact:
        table.questions.append(
            f"{table.path}: are the {len(numbers):,} different numbers in {len(examples):,} rows scores or classes? "
            f"Put scores into a few classes first. If they are classes, {AS_THEY_ARE}"
        )


def _ask_about_repeated_texts(examples: list[Example], table: Table) -> None:
    """Raters and copies often repeat a text's label, and a row for each label never does."""
    by_text: dict[tuple[str | None, ...], list[str]] = defaultdict(list)
    for example in examples:
        by_text[example.group, *example.inputs.values()] += example.labels[:1]
    repeated = [labels for labels in by_text.values() if len(labels) > 1]
    varied = sum(len(set(labels)) == len(labels) for labels in repeated)
    # Where several labels may apply and no row has two, a single repeat is a sign.
    is_expected = isinstance(examples[0].gold, list) and all(len(example.labels) < 2 for example in examples)
    is_many = varied > max(0 if is_expected else max(2, len(by_text) / 20), len(repeated) * 2 / 3)
    if is_many and "row_per_label" not in table.layout.model_fields_set:
        table.questions.append(
            f"{table.path}: the same text stands in several rows with different labels ({varied:,} texts). Is there a "
            "row for each label of one person's text? If so, give --kind multilabel --layout row_per_label=true. "
            "If each row is an example, give --layout row_per_label=false."
        )


def _ask_about_labels_without_text(table: Table) -> None:
    """Ask about rows that add only a label to the row above, and never one that the text above them has already."""
    text, label = table.roles["text"], table.roles["label"]
    texts: list[list[str]] = [[]]
    above: dict[str, Any] = {}
    for row in table.head() if table.dropped["no text"] and "text" not in table.named else ():
        others = (cell for name, cell in row.values.items() if name != label and cell != above.get(name))
        if not is_blank([row.values.get(text), *others]):
            texts.append([])
            above = row.values
        texts[-1].append(str(row.values.get(label)))
    continued = [labels for labels in texts if labels[1:]]
    if len(continued) > 5 and all(len(set(labels)) == len(labels) for labels in continued):
        table.questions.append(
            f"{table.path}: {table.dropped['no text']:,} rows have a label and no text. Were the cells of '{text}' "
            f"merged? If so, fill in every row. If not: {how_to_name(text=text)}"
        )


def _ask_about_further_labels(examples: list[Example], table: Table) -> None:
    """About each unused column whose cells are labels, but not those of their rows. A rater's would mostly agree."""
    label, columns = table.roles["label"], []
    own = {example.number: example.labels for example in examples[:500]}
    known = {name for example in examples for name in example.labels}
    for column in table.free_columns():
        cells = {number: as_label(cell) for number, cell in enumerate(table.cells(column), 1) if 0 < len(cell) < 200}
        further = [cell for number, cell in cells.items() if cell in known and cell not in own.get(number, [cell])]
        are_names = plain(label) in plain(column) or not all(map(SCORE.fullmatch, further))
        columns += [column] * (len(further) > max(2, 0.8 * len(cells)) and are_names)
    if columns:
        answer = how_to_state(label_columns=[*(table.layout.label_columns or [label]), *columns])
        table.questions.append(
            f"{table.path}: does {' or '.join(map(repr, columns))} hold further labels? If so: "
            f"{answer.replace('Give', 'Give --kind multilabel', 1)} If not, {how_to_rule_out(*columns)}"
        )


def _ask_about_lone_labels(examples: list[Example], table: Table) -> None:
    """About labels that hardly ever repeat."""
    counts, column = Counter(label for example in examples for label in example.labels), table.roles["label"]
    blank = table.dropped["no gold label"] + sum(not example.labels for example in examples)
    if table.exact or 2 * len(counts) <= counts.total():
        return
    if blank > 3 * counts.total() > 3:
        doubt = f"{blank:,} rows have no label. Were the cells of '{column}' merged? If so, fill in every row."
    elif 2 * sum(map(is_prose, counts)) > max(len(counts), 20):
        options = shlex.join(["--column", f"prompt={table.roles['text']}", "--column", f"completion={column}"])
        doubt = f"does '{column}' hold texts to write? If so, give --kind generation {options}."
    else:
        return
    table.questions.append(f"{table.path}: {doubt} If not, {AS_THEY_ARE}")


class ClassificationRows(RowReader):
    required = ("text", "label")
    optional = ("text_pair",)
    usual_names: ClassVar = {
        "text": TEXT_NAMES,
        "text_pair": "text_pair hypothesis sentence2 text_b",
        "label": "label gold_label labels class category target sentiment "
        "intent topic queue department emotion theme accept cats tag",
    }
    fields: ClassVar = {"text": "text", "text_pair": "text", "label": "text"}

    def inputs(self, row: Row) -> dict[str, Any]:
        return {"text": as_text(self.cell(row, "text")), "text_pair": as_text(self.cell(row, "text_pair")) or None}

    def example(self, row: Row, **about: Any) -> Example:
        value = label_cell(self.cell(row, "label"))
        if isinstance(value, list):
            if len(value) > 1:
                raise BadValue(f"{len(value)} labels for one text, so the kind is multilabel: give --kind multilabel.")
            value = value[0] if value else None
        inputs, label = self.inputs(row), as_label(value)
        if not label or (label == "-" and self.columns["label"] == "gold_label"):
            raise Unusable("no gold label")
        if not inputs["text"]:
            raise Unusable("no text")
        return LabelledText(**inputs, label=label, **about)

    def find_conventions(self, examples: list[Example]) -> None:
        table = self.table
        if examples and table.labelled and not table.labels:
            _ask_about_repeated_texts(examples[:_SEARCHED_FOR_REPEATS], table)
            _ask_about_labels_without_text(table)
            _ask_about_further_labels(examples, table)
            _ask_about_lone_labels(examples, table)

    def review(self, examples: list[Example]) -> None:
        self.ask_about_other_texts("text", "text_pair")
        _check_numeric_labels(examples, self.table)

    @classmethod
    def label_set(cls, places: dict[str, str]) -> list[str]:
        _refuse_scores(places)
        _refuse_joined_labels(places)
        refuse_unsplit(places)
        return sorted(places)


def _fit(texts: list[list[int]], room: int) -> list[list[int]]:
    """Cut from the end, the longer text first, as transformers does."""
    if len(texts) == 1:
        return [texts[0][:room]]
    share = room - room // 2 if len(texts[0]) > len(texts[1]) else room // 2
    first = texts[0][: max(room - len(texts[1]), share)]
    return [first, texts[1][: room - len(first)]]


def _windows(texts: list[list[int]], kept: list[list[int]], stride: int) -> tuple[list[list[list[int]]], bool]:
    """Put each window of the longer text beside what was `kept` of the other, and say if that one was cut."""
    side = max(range(len(texts)), key=lambda index: (len(texts[index]), index))
    whole, size = texts[side], len(kept[side])

    def beside_the_other(part: list[int]) -> list[list[int]]:
        return [*kept[:side], part, *kept[side + 1 :]]

    begins = range(0, len(whole) - stride, size - stride) if size < len(whole) else [0]
    return [beside_the_other(whole[begin : begin + size]) for begin in begins], beside_the_other(whole) != texts


def _whole(texts: list[list[int]], labels: list[int], tokenizer: Tokenizer, windows: Windows) -> Input:
    """Lay all windows of a text, or of two that are read apart, end to end. A pair that is read jointly is cut."""
    length, prefix = tokenizer.window_length(windows.max_length), tokenizer.prefix
    whole = Input([], [], [0] * len(labels), labels, 1.0)
    if len(texts) > 1 and windows.pairs == "joint":
        kept = _fit(texts, length - tokenizer.pair.specials)
        framed, whole.truncated = {0: tokenizer.pair.around(*kept)}, kept != texts
    elif (room := length - tokenizer.single.specials - len(prefix)) < 1:
        raise UserError(f"The model's prefix leaves no room in {length} subwords. Shorten it, or raise 'max_length'.")
    else:
        framed = {
            2 * number + side: tokenizer.single.around(prefix + text[begin : begin + room])
            for side, text in enumerate(texts)
            for number, begin in enumerate(range(0, len(text) or 1, room))
        }
    for part, (token_ids, type_ids, _) in framed.items():
        whole.token_ids += token_ids
        whole.type_ids += type_ids
        whole.parts += [part] * len(token_ids)
    return whole


def mean_logits(inputs: Inputs, logits: Sequence[np.ndarray]) -> np.ndarray:
    """Average over each text's windows. The best mean logit is also the best mean log-probability."""
    windows = np.diff(inputs.example_bounds).astype(np.float32)
    return np.add.reduceat(np.concatenate(logits), inputs.example_bounds[:-1]) / windows[:, None]


class Classification(Labelling):
    readout = "sequence"
    record = "one labelled text"
    pipeline_tag = "text-classification"
    problem_type = "single_label_classification"
    unread = ()

    @classmethod
    def problems(cls, training: Training, strategy: str) -> Iterator[Problem]:
        if training.feature_length and training.pooling != "mean" and training.features != "mixed":
            yield "only a mean over the tokens can be scaled. Add 'pooling: mean'.", "feature_length"
        half = (training.max_length - SPECIAL_TOKENS) // 2
        if training.long_texts == "windows" and training.stride >= half:
            yield f"windows must overlap by less than half. Use at most {half - 1}.", "stride"

    @classmethod
    def most_labels(cls, unit: str) -> int | None:
        return 1 if unit == "example" else None

    def readout_for(self, settings: Training) -> str:
        if settings.features == "mixed":
            return "mixed_text"
        return "mean" if settings.pooling == "mean" else self.readout

    def targets(self, examples: pd.DataFrame) -> list[list[int]]:
        return [[label] for label in self.label_ids(examples["label"])]

    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        given = examples["text"]
        if windows.features == "mixed" and windows.pairs == "joint":  # A pair has the prefix once, before both texts.
            given = given.mask(examples["text_pair"].notna(), tokenizer.contract.prefix + given)
        firsts = tokenizer.subwords(given.tolist())
        seconds = tokenizer.subwords(examples["text_pair"].fillna("").tolist())
        rows = zip(firsts, seconds, examples["text_pair"].notna(), self.targets(examples), strict=True)
        encoded = []
        for first, second, paired, labels in rows:
            frame, texts = (tokenizer.pair, [first.ids, second.ids]) if paired else (tokenizer.single, [first.ids])
            if windows.features == "mixed":
                encoded.append([_whole(texts, labels, tokenizer, windows)])
                continue
            kept = _fit(texts, windows.max_length - frame.specials)
            parts, cut = [kept], kept != texts
            if windows.long_texts == "windows":
                parts, cut = _windows(texts, kept, windows.stride)
            firsts_only, share = [0] * len(labels), 1 / len(parts)
            encoded.append(
                [Input(*frame.around(*part)[:2], firsts_only, labels, share, truncated=cut) for part in parts]
            )
        return encoded

    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        return [self.labels[best] for best in mean_logits(inputs, logits).argmax(1)]

    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> dict[str, list[Any]]:
        probabilities = softmax(mean_logits(inputs, logits))
        return {"confidence": probabilities.max(1).tolist(), "probabilities": list(probabilities)}

    def label_tallies(self, inputs: Inputs, logits: Callable[[], Sequence[np.ndarray]]) -> csr_array:
        marks = np.ones(len(inputs.target_labels))
        return csr_array((marks, inputs.target_labels, inputs.target_bounds), shape=(len(inputs), self.outputs))

    def balancing_shift(self, tally: np.ndarray, deviation: float) -> np.ndarray | float:
        return prior_shift(tally, deviation)

    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        return examples.assign(label=self.labels[0])

    def gold(self, examples: pd.DataFrame) -> list[Any]:
        return examples["label"].tolist()

    def outcomes(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> tuple[Iterable[str], Iterable[str]]:
        return examples["label"], predictions

    def texts(self, examples: pd.DataFrame) -> list[str]:
        pairs = zip(examples["text"], examples["text_pair"].fillna(""), strict=True)
        return [f"{first} || {second}" if second else first for first, second in pairs]

    def reading(self, settings: Training, tokenizer: Tokenizer, spaced_words: bool) -> str:
        if settings.features == "mixed":
            return "A long text is read whole, in windows. A pair that the model reads jointly is cut to one window."
        if settings.long_texts == "windows":
            return (
                f"Long texts were read in windows of {settings.max_length} subwords that overlap by {settings.stride}: "
                "average their logits (`return_overflowing_tokens=True`). A pipeline or `encode` reads only the first."
            )
        return f"Texts were cut at {settings.max_length} subwords. transformers does so only with `truncation=True`."


register_kind("classification", ClassificationRows, Classification)
