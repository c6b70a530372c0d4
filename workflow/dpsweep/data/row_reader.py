"""From one row of a table to one example. Each kind of task has a subclass."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from sys import intern
from typing import Any, ClassVar, Literal

from dpsweep.data.content import check_rows
from dpsweep.data.example_types import Example
from dpsweep.data.table import Row, Table, how_to_name
from dpsweep.data.values import BadValue, Unusable, as_label, as_name, person_id
from dpsweep.errors import UserError, suggest

AS_THEY_ARE = "give --exact-labels (in a study, list every label under labels)."


class NoExamples(UserError):
    """The file can be read, but no row of it is usable."""


def is_rejected(row: Row, table: Table) -> bool:
    """Whether the layout's column of verdicts, or Prodigy's `answer`, marks the row as wrong."""
    layout = table.layout
    if layout.verdict and as_label(str(row.values.get(layout.verdict))) in map(as_label, layout.rejected):
        return True
    return row.values.get("answer") in ("reject", "ignore") and "answer" not in table.roles.values()


class RowReader(ABC):
    # The roles that every row has: the inputs, and last what is predicted from them.
    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]] = ()
    # Two roles that one column may play together.
    may_share_a_column: ClassVar[tuple[str, ...]] = ()
    # Where a file has several of a role's usual names, the first wins and a note says so.
    usual_names: ClassVar[dict[str, str]]
    # The columns of examples.parquet, each an attribute of the example.
    fields: ClassVar[dict[str, Literal["text", "texts", "integers"]]]
    # What `dpsweep init` writes. An export shows them, so they are not fitted to the rows.
    fixed_labels: ClassVar[tuple[str, ...]] = ()
    max_length: ClassVar[int] = 256
    # Whether the task has a list of labels, and whether files may hold a word on each line.
    has_label_set: ClassVar[bool] = True
    by_word: ClassVar[bool] = False

    def __init__(self, table: Table) -> None:
        self.table, self.columns = table, table.roles
        self._people: dict[str, dict[str, str]] = {"group": {}, "translation": {}}  # By the id as it was typed.
        self._first_dropped: dict[str, str] = {}
        for key, names in (("label_columns", table.layout.label_columns), ("verdict", [table.layout.verdict])):
            for name in (name for name in names if name and name not in table.columns):
                # Rows to predict on need no verdict, and in JSON it may be that no row has one.
                if table.roles and (key != "verdict" or (table.labelled and table.sparse is None)):
                    raise UserError(f"{table.path} has no column '{name}' ({key}). {suggest(name, table.columns)}")

    def cell(self, row: Row, role: str) -> Any:
        return row.values.get(self.columns[role]) if role in self.columns else None

    @abstractmethod
    def inputs(self, row: Row) -> dict[str, Any]:
        """What a model is given to predict from."""

    @abstractmethod
    def example(self, row: Row, **about: Any) -> Example:
        """Raises `Unusable` for a row that is left out and counted, and `BadValue` for one that is refused."""

    @classmethod  # noqa: B027
    def find_columns(cls, table: Table, matches: Callable[[str], list[str]]) -> None:
        """Guess the roles and keys that only the cells show. `matches` gives the columns that are named for a role."""

    @classmethod
    def recognises(cls, table: Table) -> bool:
        """Whether a file that gives no plain classification plainly holds this kind of task."""
        return False

    def find_conventions(self, examples: list[Example]) -> None:  # noqa: B027
        """Guess, from all examples together, the keys of the layout that `settle` needs."""

    def settle(self, examples: list[Example]) -> None:  # noqa: B027
        """Bring the labels of each example into the form that the layout says."""

    def review(self, examples: list[Example]) -> None:  # noqa: B027
        """Add the notes and questions that only a whole training file shows."""

    @classmethod
    def label_set(cls, places: dict[str, str]) -> list[str]:
        """From where each label is first seen. It refuses labels that look like a mistake."""
        return sorted(places)

    @classmethod
    def facts(cls, roles: Collection[str], labels: list[str]) -> dict[str, Any]:
        """For `summary.json`, from which the task is made. An export shows them, so they follow from no row."""
        return {"entities": False}

    @classmethod
    def shows_targets(cls, examples: Sequence[Example]) -> bool:
        """False for a published test set whose answers are hidden behind a placeholder."""
        return len({label for example in examples for label in example.labels}) > 1

    @classmethod
    def planted(cls, text: str, **about: Any) -> Example:
        """A canary, for the kinds whose models can recite one."""
        raise NotImplementedError

    def ask_about_other_texts(self, main: str, further: str) -> None:
        """About each unused column of prose, which might play the role `further` beside the role `main`."""
        if further in self.columns or main in self.table.named:
            return
        table, named = self.table, {main: self.columns[main]}
        for column in filter(table.holds_prose, table.free_columns()):
            table.questions.append(
                f"{table.path}: '{column}' holds text too. Should the model see it? If so: "
                f"{how_to_name(**named, **{further: column})} If not: {how_to_name(**named)}"
            )

    def _one_spelling(self, role: str, name: str) -> str:
        if role not in self._people:
            return intern(name)
        known = self._people[role]
        return known.get(name) or known.setdefault(name, intern(person_id(name)))

    def read(self, row: Row, number: int) -> Example:
        if row.left_out:
            raise Unusable(row.left_out)
        if is_rejected(row, self.table):
            raise Unusable("not being accepted")
        # The tools leave out an empty list of spans.
        for role in self.required[: -1 if self.table.layout.spans else None]:
            if self.columns[role] not in row.values:
                raise BadValue(
                    f"the row has no '{self.columns[role]}'. Look for a missing value or a stray line break."
                )
        example = self.example(row, path=self.table.path, place=row.place, number=number)
        for role in ("language", "group", "translation"):
            if role not in self.columns:
                continue
            if name := as_name(self.cell(row, role)):
                setattr(example, role, self._one_spelling(role, name))
            elif role != "translation":
                raise BadValue(f"the {role} ('{self.columns[role]}') is blank. Fill in every row.")
        return example

    def _drop(self, cause: str, place: str) -> None:
        self.table.dropped[cause] += 1
        self._first_dropped.setdefault(cause, place)

    def read_all(self) -> list[Example]:
        """An example for each usable row. The table takes the counts of the others."""
        table, examples = self.table, []
        if not self.columns:
            raise NoExamples(f"{table.path} holds no examples.")
        for number, row in enumerate(table.rows(), 1):
            check_rows(table.path, number)
            try:
                examples.append(self.read(row, number))
            except Unusable as reason:
                self._drop(str(reason), row.place)
            except BadValue as problem:
                lines = row.word_lines
                place = f"line {lines[problem.word]}" if lines and problem.word is not None else row.place
                raise UserError(f"{table.path}, {place}: {problem}") from None
        return examples

    def with_labels(self, examples: list[Example]) -> list[Example]:
        """The examples that hold none of the layout's marks for a missing label."""
        if not (missing := set(map(as_label, self.table.layout.missing))):
            return examples
        for example in examples:
            if found := missing.intersection(example.labels):
                self._drop(f"no label ({min(found)})", example.place)
        return [example for example in examples if missing.isdisjoint(example.labels)]

    def finish(self, examples: list[Example]) -> list[Example]:
        """The examples as the layout says. The table takes the notes on them."""
        table, examples, places = self.table, self.with_labels(examples), self._first_dropped
        for cause, count in table.dropped.items():
            why = f"for {cause}, the first at {places[cause]}" if cause in places else f"as a {cause}"
            table.notes.append(f"{table.name}: {count:,} dropped {why}.")
        if not examples:
            causes = "; ".join(f"{table.dropped[cause]:,} with {cause}, from {at}" for cause, at in places.items())
            raise NoExamples(f"{table.path} holds no usable examples: {causes}.")
        for role, known in self._people.items():
            if merged := [count for count in Counter(known.values()).values() if count > 1]:
                table.notes.append(
                    f"{table.name}: {sum(merged):,} {role} ids differ from another only in case, spacing, leading "
                    f"zeros or a final '.0', and are read as {len(merged):,}."
                )
        self.review(examples)
        self.settle(examples)
        return examples
