"""From one row of a table to one example."""

from collections import Counter
from sys import intern
from typing import Any

from dpsweep.data.answers import locate_answers
from dpsweep.data.columns import REQUIRED, first_named
from dpsweep.data.example_types import Example, LabelledText, Question, TaggedSentence
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.spans import tag_spans, word_offsets
from dpsweep.data.tags import is_several_tags
from dpsweep.data.values import BadValue, Unusable, as_label, as_list, as_name, as_text, as_words, exact_text, nested


class RowReader:
    def __init__(self, table: Table, kind: str) -> None:
        self.table, self.kind, self.columns = table, kind, table.roles
        # Once, because Python caches each name that is looked up, and those would pin the examples' memory.
        self._build = getattr(self, f"_{kind}")
        self.start_column = first_named(table.columns, "answer_start", "answer_starts")
        self.repairs: Counter[str] = Counter()
        self.cut_spans: Counter[str] = Counter()
        """How many spans cut a word, by the place of their row."""

    def _cell(self, row: Row, role: str) -> Any:
        return row.values.get(self.columns[role]) if role in self.columns else None

    def inputs(self, row: Row) -> dict[str, Any]:
        if self.kind == "classification":
            return {
                "text": as_text(self._cell(row, "text")),
                "text_pair": as_text(self._cell(row, "text_pair")) or None,
            }
        if self.kind == "qa":
            return {"question": as_text(self._cell(row, "question")), "context": exact_text(self._cell(row, "context"))}
        if self.table.has_spans:
            text = exact_text(self._cell(row, "words"))
            return {"words": [intern(text[start:end]) for start, end in word_offsets(text, row.values.get("tokens"))]}
        return {"words": [intern(word) for word in as_words(self._cell(row, "words"))]}

    def _classification(self, row: Row, **about: Any) -> Example:
        value = nested(self._cell(row, "label"))
        if isinstance(value, list):
            if len(value) > 1:
                raise BadValue(f"{len(value)} labels for one text. Multi-label data is not supported.")
            value = value[0] if value else None
        inputs, label = self.inputs(row), as_label(value)
        if not label or (label == "-" and self.columns["label"] == "gold_label"):
            raise Unusable("no gold label")
        if not inputs["text"]:
            raise Unusable("no text")
        return LabelledText(**inputs, label=label, **about)

    def _tags(self, row: Row) -> list[str]:
        if not self.table.has_spans:
            return [as_label(tag) for tag in as_list(self._cell(row, "tags"))]
        text = exact_text(self._cell(row, "words"))
        tags, cut = tag_spans(text, word_offsets(text, row.values.get("tokens")), self._cell(row, "tags"))
        if cut:
            self.cut_spans[row.place] = cut
        return tags

    def _tagging(self, row: Row, **about: Any) -> Example:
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

    def _qa(self, row: Row, **about: Any) -> Example:
        question, context = self.inputs(row).values()
        if not question or not context.strip():
            raise Unusable("no context" if question else "no question")
        given = row.values.get(self.start_column) if self.start_column else None
        answers, starts, repairs = locate_answers(self._cell(row, "answers"), given, context)
        self.repairs.update(sorted(repairs))
        about |= {"origin": row.values.get("title"), "answers": answers, "answer_starts": starts}
        return Question(question=question, context=intern(context), **about)

    def read(self, row: Row, number: int) -> Example:
        if row.left_out:
            raise Unusable(row.left_out)
        verdict = row.values.get("answer") if row.cells is None and "answer" not in self.columns.values() else None
        if verdict in ("reject", "ignore"):  # Prodigy's.
            raise Unusable("not being accepted")
        # The tools leave out an empty list of spans.
        for role in REQUIRED[self.kind][: -1 if self.table.has_spans else None]:
            if self.columns[role] not in row.values:
                raise BadValue(
                    f"the row has no '{self.columns[role]}'. Look for a missing value or a stray line break."
                )
        example: Example = self._build(row, path=self.table.path, place=row.place, number=number)
        for role in ("language", "group", "translation"):
            if role not in self.columns:
                continue
            if name := as_name(self._cell(row, role)):
                setattr(example, role, intern(name))
            elif role != "translation":
                raise BadValue(f"the {role} ('{self.columns[role]}') is blank. Every row needs one.")
        return example
