"""One tag per word, read from the word's first subword."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from sys import intern
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dpsweep.data.example_types import Example
from dpsweep.data.row_reader import RowReader
from dpsweep.data.spans import tag_spans, word_offsets
from dpsweep.data.table import Row, Table, how_to_name
from dpsweep.data.tags import (
    ENTITY_TAG,
    are_entity_tags,
    bio_labels,
    is_several_tags,
    mark_entities,
    respelled,
    scheme,
    to_bio,
)
from dpsweep.data.values import BadValue, Unusable, as_label, as_list, as_words, exact_text
from dpsweep.errors import UserError
from dpsweep.metric import Metric
from dpsweep.metrics.bootstrap import Tally
from dpsweep.metrics.scores import entity_counts, entity_f1
from dpsweep.registry import register_kind
from dpsweep.study.settings import Training, Windows
from dpsweep.tasks.base import Labelling, softmax
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.tasks.valid_tags import best_valid_tags


@dataclass(slots=True, kw_only=True)
class TaggedSentence(Example):
    words: list[str]
    tags: list[str]
    word_lines: Sequence[int] | None

    @property
    def inputs(self) -> dict[str, Any]:
        return {"words": self.words}

    @property
    def gold(self) -> list[str]:
        return self.tags

    @property
    def labels(self) -> list[str]:
        return self.tags

    def relabel(self, spelling: Mapping[str, str]) -> None:
        self.tags = [spelling.get(tag, tag) for tag in self.tags]

    def shown(self, target: str) -> dict[str, Any]:
        return {"words/tags": " ".join(map("{}/{}".format, self.words, self.tags))}

    @property
    def word_count(self) -> int:
        return len(self.words)

    def where(self, word: int | None = None) -> str:
        lines = self.word_lines
        return f"{self.path}, " + (f"line {lines[word]}" if lines and word is not None else self.place)


def _make_tags_bio(sentences: list[TaggedSentence], table: Table) -> None:
    was_bmes = False
    for sentence in sentences:
        spelling = {tag: respelled(tag) or "" for tag in set(sentence.tags) - {"O"}}
        for word, tag in enumerate(sentence.tags if "" in spelling.values() else ()):
            if spelling.get(tag) == "":
                raise UserError(f"{sentence.where(word)}: '{tag[:80]}' is no entity tag such as B-PER, I-PER or O.")
        was_bmes = was_bmes or any(tag.startswith("M-") for tag in spelling)
        sentence.relabel(spelling)
    found, changed = "BMES" if was_bmes else scheme([sentence.tags for sentence in sentences]), 0
    for sentence in sentences:
        bio = to_bio(sentence.tags)
        changed += bio != sentence.tags
        sentence.tags = bio
    if found != "BIO":
        table.notes.append(f"{table.name} has {found} tags, which were converted to BIO.")
    elif changed:
        table.notes.append(f"{table.name}: in {changed:,} sentences an entity began with I-, now read as B-.")


class TaggingRows(RowReader):
    required = ("words", "tags")
    usual_names: ClassVar = {
        "words": "words tokens form word token text sentence",
        "tags": "ner_tags upos tags tag ner labels label pos_tags pos",
    }
    fields: ClassVar = {"words": "texts", "tags": "texts"}
    max_length = 128
    by_word = True

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._cut_spans: Counter[str] = Counter()  # How many spans cut a word, by the place of their row.

    def inputs(self, row: Row) -> dict[str, Any]:
        if self.table.layout.spans:
            text = exact_text(self.cell(row, "words"))
            return {"words": [intern(text[start:end]) for start, end in word_offsets(text, row.values.get("tokens"))]}
        prefix = self.table.layout.word_prefix
        return {"words": [intern(word.removeprefix(prefix)) for word in as_words(self.cell(row, "words"))]}

    def _tags(self, row: Row) -> list[str]:
        if not self.table.layout.spans:
            return [as_label(tag) for tag in as_list(self.cell(row, "tags"))]
        text = exact_text(self.cell(row, "words"))
        tags, cut = tag_spans(text, word_offsets(text, row.values.get("tokens")), self.cell(row, "tags"))
        if cut:
            self._cut_spans[row.place] = cut
        return tags

    def example(self, row: Row, **about: Any) -> Example:
        words, tags = self.inputs(row)["words"], self._tags(row)
        if not any(words):
            raise Unusable("no words")
        if tags and len(tags) != len(words):
            raise BadValue(f"{len(words)} words but {len(tags)} tags. Each word needs one tag.")
        if not tags or "" in tags or "_" in tags:
            raise Unusable("a word without a tag")
        if joined := next(filter(is_several_tags, tags), None):
            problem = f"'{joined[:80]}' joins several tags. A word has one tag, so keep one."
            raise BadValue(problem, word=tags.index(joined))
        origin = row.values.get("sent_id")
        return TaggedSentence(words=words, tags=tags, word_lines=row.word_lines, origin=origin, **about)

    def find_conventions(self, examples: list[Example]) -> None:
        table = self.table
        tags = {tag for example in examples for tag in example.labels} - set(table.layout.missing)
        are_classes = tags <= set(table.labels) and not are_entity_tags(table.labels)
        if any(map(respelled, tags)):
            table.guess(entities=are_entity_tags(tags) or (not are_classes and mark_entities(tags)))
        if not table.layout.entities and tags & {"O", "o"} and len(tags) > 1:
            table.warnings.append(f"{table.name}: the tags are not all like B-PER, so there is no entity_f1.")

    def settle(self, examples: list[Example]) -> None:
        if self.table.layout.entities:
            _make_tags_bio([example for example in examples if isinstance(example, TaggedSentence)], self.table)

    def review(self, examples: list[Example]) -> None:
        if not (cut := self._cut_spans):
            return
        table, spans = self.table, sum(tag.startswith("B-") for example in examples for tag in example.labels)
        found = f"{table.name}: {cut.total():,} of {spans:,} spans cut a word, the first at {next(iter(cut))}."
        table.notes.append(f"{found} The whole word has the tag.")
        if 2 * cut.total() > spans and "tags" not in table.named:
            table.questions.append(
                f"{found} Do the offsets count characters from 0, and end after the span? "
                f"If so: {how_to_name(tags=table.roles['tags'])}"
            )

    @classmethod
    def label_set(cls, places: dict[str, str]) -> list[str]:
        if are_entity_tags(places) or places.keys() == {"B", "O"}:
            return bio_labels(places)
        others = [label for label in places if label != "O" and not ENTITY_TAG.fullmatch(label)]
        if "O" in places and 0 < len(others) < (len(places) - 1) / 2:
            raise UserError(f"{places[others[0]]}: '{others[0]}' is no entity tag such as B-PER, I-PER or O.")
        return sorted(places)

    @classmethod
    def facts(cls, roles: Collection[str], labels: list[str]) -> dict[str, Any]:
        return {"entities": are_entity_tags(labels)}


def _word_windows(lengths: Sequence[int], room: int) -> Iterator[slice]:
    """Make consecutive runs of whole words that fit `room`, so that a long sentence loses none."""
    start = used = 0
    for index, length in enumerate(lengths):
        if used + length > room:
            yield slice(start, index)
            start, used = index, 0
        used += length
    yield slice(start, len(lengths))


def _by_sentence(inputs: Inputs, logits: Sequence[np.ndarray]) -> list[np.ndarray]:
    return np.split(np.concatenate(logits), inputs.target_bounds[inputs.example_bounds[1:-1]])


class Tagging(Labelling):
    readout = "tokens"
    labels_words = True
    record = "one tagged sentence"
    pipeline_tag = "token-classification"
    described = (*Labelling.described, Metric("entity_f1", "entity F1", companion="macro_f1"))
    unread = ("pooling", "pairs", "balancing")
    reach_per_class = 900.0

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("entity_f1", "macro_f1", "accuracy") if self.entities else super().metrics

    def keeping(self, labels: Sequence[str]) -> Self:
        """A type of entity keeps both of its tags if either was chosen."""
        entities = are_entity_tags(labels)
        return replace(super().keeping(bio_labels(labels) if entities else labels), entities=entities)

    def readout_for(self, settings: Training) -> str:
        return "mixed_words" if settings.features == "mixed" else self.readout

    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        room = windows.max_length - tokenizer.single.specials
        vocabulary = list(dict.fromkeys(chain.from_iterable(examples["words"])))
        subwords = dict(zip(vocabulary, tokenizer.word_subwords(vocabulary), strict=True))
        encoded = []
        for words, tags in zip(examples["words"], examples["tags"], strict=True):
            pieces, labels = [subwords[word][:room] for word in words], self.label_ids(tags)
            lengths = [len(word) for word in pieces]
            inputs = []
            for window in _word_windows(lengths, room):
                token_ids, type_ids, start = tokenizer.single.around(list(chain.from_iterable(pieces[window])))
                firsts = list(accumulate(lengths[window][:-1], initial=start))
                inputs.append(Input(token_ids, type_ids, firsts, labels[window], weight=1 / len(words)))
                if windows.features == "mixed":
                    numbers = [-1] * start + np.repeat(range(len(firsts)), lengths[window]).tolist()
                    inputs[-1].parts = numbers + [-1] * (len(token_ids) - len(numbers))
            encoded.append(inputs)
        return encoded

    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        return [[self.labels[tag] for tag in tags] for tags in self._chosen(_by_sentence(inputs, logits), settings)]

    def _chosen(self, sentences: list[np.ndarray], settings: Training) -> list[np.ndarray]:
        if settings.valid_tags and self.entities:
            return [best_valid_tags(logits, self.labels) for logits in sentences]
        return [logits.argmax(1) for logits in sentences]

    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> dict[str, list[Any]]:
        by_sentence = _by_sentence(inputs, logits)
        sentences, chosen = list(map(softmax, by_sentence)), self._chosen(by_sentence, settings)
        return {
            "confidence": [
                own[np.arange(len(own)), tags].tolist() for own, tags in zip(sentences, chosen, strict=True)
            ],
            "probabilities": [list(words) for words in sentences],
        }

    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        return examples.assign(tags=[self.labels[:1] * len(words) for words in examples["words"]])

    def gold(self, examples: pd.DataFrame) -> list[Any]:
        return list(map(list, examples["tags"]))

    def outcomes(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> tuple[Iterable[str], Iterable[str]]:
        return chain.from_iterable(examples["tags"]), chain.from_iterable(predictions)

    def texts(self, examples: pd.DataFrame) -> list[str]:
        return [" ".join(words) for words in examples["words"]]

    def loss_weights(self, examples: pd.DataFrame) -> np.ndarray:
        return np.array([len(words) for words in examples["words"]], dtype=float)

    def score(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, float]:
        scores = super().score(examples, predictions)
        if self.entities:
            scores["entity_f1"] = entity_f1(self.gold(examples), list(map(list, predictions)))
        return scores

    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        tallies = super().tallies(examples, predictions)
        if self.entities:
            correct, total = np.array(list(map(entity_counts, examples["tags"], predictions))).T
            tallies["entity_f1"] = Tally.ratio(2 * correct, total)
        return tallies

    def reading(self, settings: Training, tokenizer: Tokenizer, spaced_words: bool) -> str:
        words = (
            f"Pass words{', each after a space,' * spaced_words} with `is_split_into_words=True`, and read each tag at "
            "the word's first subword. "
        )
        valid = " The tags are the likeliest sequence in which each I-X follows B-X or I-X, not each word's likeliest."
        windows = f"Sentences over {settings.max_length} subwords were tagged in consecutive windows of whole words."
        return words * (settings.features != "mixed") + windows + valid * (settings.valid_tags and self.entities)


register_kind("tagging", TaggingRows, Tagging)
