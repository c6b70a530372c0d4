"""From one row of a table to one example. Each kind of task has a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from sys import intern
from typing import Any, ClassVar, Literal

from dpsweep.data.columns import Roles, how_to_name
from dpsweep.data.example_types import Example
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.values import BadValue, Unusable, as_name


def _is_prose(value: object) -> bool:
    if not isinstance(value, str):
        return False
    words = [word for word in value.split() if word[0].isalpha()]
    return len(words) >= 4 or sum(letter >= "\u0e00" and letter.isalpha() for letter in value[:100]) >= 12


class RowReader(ABC):
    # The roles that every row has: the inputs, and last what is predicted from them.
    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]] = ()
    # Where a file has several of a role's usual names, the first wins and a note says so.
    usual_names: ClassVar[dict[str, str]]
    # The columns of examples.parquet, each an attribute of the example.
    fields: ClassVar[dict[str, Literal["text", "texts", "integers"]]]
    # The least and the most that `dpsweep init` suggests for `max_length`.
    lengths: ClassVar[tuple[int, int]] = (32, 256)
    # Whether the task has a list of labels, and whether files may hold a word on each line.
    has_label_set: ClassVar[bool] = True
    by_word: ClassVar[bool] = False

    def __init__(self, table: Table, roles: Roles) -> None:
        self.table, self.roles, self.columns = table, roles, table.roles

    def cell(self, row: Row, role: str) -> Any:
        return row.values.get(self.columns[role]) if role in self.columns else None

    @abstractmethod
    def inputs(self, row: Row) -> dict[str, Any]:
        """What a model is given to predict from."""

    @abstractmethod
    def example(self, row: Row, **about: Any) -> Example:
        """Raises `Unusable` for a row that is left out and counted, and `BadValue` for one that is refused."""

    def settle(self, examples: list[Example]) -> None:  # noqa: B027
        """Bring the labels of a whole file into one form."""

    def review(self, examples: list[Example]) -> None:  # noqa: B027
        """Add the notes and questions that only a whole training file shows."""

    @classmethod
    def label_set(cls, places: dict[str, str]) -> list[str]:
        """From where each label is first seen. It refuses labels that look like a mistake."""
        return sorted(places)

    @classmethod
    def facts(cls, examples: Sequence[Example], labels: list[str]) -> dict[str, Any]:
        """For `summary.json`, from which the task is made."""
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
        if further in self.columns or main in self.roles.named:
            return
        table, rows, named = self.table, self.table.head(), {main: self.columns[main]}
        for column in (column for column in table.columns if column and column not in self.columns.values()):
            prose = [value for row in rows if _is_prose(value := row.values.get(column))]
            if 2 * len(prose) > len(rows) and len(set(prose)) > 1:
                table.questions.append(
                    f"{table.path}: '{column}' holds text too. Should the model see it? If so: "
                    f"{how_to_name(**named, **{further: column})} If not: {how_to_name(**named)}"
                )

    def read(self, row: Row, number: int) -> Example:
        if row.left_out:
            raise Unusable(row.left_out)
        verdict = row.values.get("answer") if row.cells is None and "answer" not in self.columns.values() else None
        if verdict in ("reject", "ignore"):  # Prodigy's.
            raise Unusable("not being accepted")
        # The tools leave out an empty list of spans.
        for role in self.required[: -1 if self.table.has_spans else None]:
            if self.columns[role] not in row.values:
                raise BadValue(
                    f"the row has no '{self.columns[role]}'. Look for a missing value or a stray line break."
                )
        example = self.example(row, path=self.table.path, place=row.place, number=number)
        for role in ("language", "group", "translation"):
            if role not in self.columns:
                continue
            if name := as_name(self.cell(row, role)):
                setattr(example, role, intern(name))
            elif role != "translation":
                raise BadValue(f"the {role} ('{self.columns[role]}') is blank. Every row needs one.")
        return example
