"""Finding the column that plays each role."""

from dataclasses import dataclass, field
from pathlib import Path

from dpsweep.data.row_reader import RowReader
from dpsweep.data.table import Table, first_named, how_to_name, plain
from dpsweep.data.values import as_label
from dpsweep.errors import UserError, suggest
from dpsweep.registry import OWN_KINDS, row_reader
from dpsweep.study.model import Layout

_OF_ANY_KIND = {"language": "language lang", "group": "", "translation": "translation_id"}
USUAL_PAIRS = (
    "question sentence", "question1 question2", "text1 text2", "sentence_a sentence_b", "sent1 sent2",
    "question passage", "question context", "question answer", "query passage", "query document", "claim evidence",
)  # fmt: skip
"""Names that mean a first and a second text only when both are there."""


class MissingColumn(UserError):
    """The file lacks a column that this kind of task cannot do without."""


def inputs_of(kind: str) -> tuple[str, ...]:
    return (*row_reader(kind).required[:-1], *row_reader(kind).optional)


def roles_of(kind: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*row_reader(kind).required, *inputs_of(kind), *_OF_ANY_KIND)))


def _names_a_role(cells: list[str]) -> bool:
    """Whether these cells are plainly a header, if for another kind of task."""
    return any(first_named(cells, *" ".join(row_reader(kind).usual_names.values()).split()) for kind in OWN_KINDS)


@dataclass(frozen=True)
class Roles:
    """The roles that a kind of task needs, and the columns that the user named for them."""

    kind: str
    named: dict[str, str] = field(default_factory=dict)
    labelled: bool = True
    """A file to predict on needs only the inputs."""
    labels: tuple[str, ...] = ()
    """The task's labels, where they are known before the file is read."""
    unused: tuple[str, ...] = ()
    """The columns that the user ruled out, whatever their names."""
    exact: bool = False
    """Whether the user vouches for the labels, however odd they look."""

    def __post_init__(self) -> None:
        known = roles_of(self.kind)
        for role in self.named:
            if role not in known:
                raise UserError(f"columns: {self.kind} has no role '{role}'. {suggest(role, known)}")

    @property
    def reader(self) -> type[RowReader]:
        return row_reader(self.kind)

    @property
    def target(self) -> str:
        return self.reader.required[-1]

    @property
    def required(self) -> tuple[str, ...]:
        """To predict takes an input, even where training does without."""
        return self.reader.required if self.labelled else self.reader.required[:-1] or self.reader.optional[:1]

    @property
    def all(self) -> tuple[str, ...]:
        return roles_of(self.kind) if self.labelled else inputs_of(self.kind)

    @property
    def go_by_number(self) -> bool:
        return all(self.named.get(role, "").isdigit() for role in self.required)

    def table(self, path: Path, layout: Layout) -> Table:
        """A table for a reader to fill."""
        labels = tuple(map(as_label, self.labels))
        return Table(path, layout, self.labelled, self.named, labels, self.unused, self.exact)

    def chosen(self, role: str) -> str | None:
        """The user's choice among columns that have no names of their own. `tags: tags` makes none."""
        return name if (name := self.named.get(role)) != role else None

    def _usual(self, role: str, columns: list[str]) -> list[str]:
        taken = {plain(name) for other, name in self.named.items() if other != "group"} | set(map(plain, self.unused))
        usual = [
            name for name in map(plain, (_OF_ANY_KIND | self.reader.usual_names)[role].split()) if name not in taken
        ]
        return [column for name in usual for column in columns if plain(column) == name]

    def _usual_pair(self, columns: list[str]) -> dict[str, str]:
        if self.named.keys() & {"text", "text_pair"} or self._usual("text_pair", columns):
            return {}
        free = [column for column in columns if plain(column) not in map(plain, (*self.named.values(), *self.unused))]
        for pair in USUAL_PAIRS:
            first, second = (first_named(free, name) for name in pair.split())
            if first and second and self._usual("text", columns)[:1] in ([], [second]):
                return {"text": first, "text_pair": second}
        return {}

    def matches(self, role: str, columns: list[str]) -> list[str]:
        if role in self.named:
            name = self.named[role]
            return [c for c in columns if c == name] or [c for c in columns if plain(c) == plain(name)]
        if role in ("text", "text_pair") and (pair := self._usual_pair(columns)):
            return [column for column in columns if column == pair[role]]
        return self._usual(role, columns)

    def found_in(self, columns: list[str]) -> int:
        """How many of the roles that training requires these column names fill, or hold a key for."""
        nested = {role for role, name in self.named.items() if name.startswith(tuple(f"{c}." for c in columns))}
        return sum(role in nested or bool(self.matches(role, columns)) for role in self.reader.required)

    def filled_by(self, columns: list[str]) -> bool:
        return all(self.matches(role, columns) for role in self.required)

    def _missing(self, role: str, table: Table) -> UserError:
        shown = [column[:40] for column in table.columns if column][:30]
        if role in self.named:
            problem = f"has no column '{self.named[role]}' (columns.{role}). {suggest(self.named[role], shown)}"
        elif table.layout.format not in ("csv", "xlsx") or self.found_in(shown) or _names_a_role(shown):
            problem = f"has no column with a usual name for the {role}. Its columns are: {', '.join(shown)}. "
            problem += how_to_name(**{role: "NAME"})
        else:
            numbers = {name: str(number) for number, name in enumerate(self.required, 1)}
            problem = (
                f"has no header with a usual name for the {role}. Its first row is: {', '.join(shown)}. "
                f"If that is a header: {how_to_name(**dict.fromkeys(self.required, 'NAME'))} "
                f"If it is data, name the columns by number: {how_to_name(**numbers)}"
            )
        if role == "group":
            problem += " Every split needs it; where each row is another person's, a column of new ids will do."
        return (MissingColumn if role in self.required else UserError)(f"{table.path} {problem}")

    def resolve(self, table: Table, only_named: bool = False) -> dict[str, str]:
        """The column of each role. In a file to predict on, that includes the gold labels if it has any."""
        found = {role: column for role, column in table.roles.items() if not self.chosen(role)}
        for role in (role for role in self.all if role not in found):
            matches = self.matches(role, table.columns) if role in self.named or not only_named else []
            if only_named and table.sparse is not None:  # Else one row's key could outrank that of all others.
                matches = [column for column in matches if column == self.named[role]]
            if len(matches) > 1 and plain(matches[0]) == plain(matches[1]):
                raise UserError(f"{table.path} has two columns named '{matches[0]}'. Rename one.")
            if matches:
                found[role] = matches[0]
            elif role in self.named or role in self.required:
                raise self._missing(role, table)
            if len(matches) > 1 and plain(matches[0]) != role:
                table.notes.append(
                    f"{table.name}: the {role} column is '{matches[0]}', not "
                    f"'{matches[1]}'. To choose, set columns: {{{role}: NAME}}."
                )
                if role in ("text", "label", "tags", "completion"):
                    choice = f"'{matches[0]}' or '{matches[1]}'? {how_to_name(**{role: matches[0]})}"
                    table.questions.append(f"{table.path}: is the {role} column {choice}")
        own = (*self.reader.required, *self.reader.optional)
        required = [found[role] for role in own if role in found]
        shared = [found[role] for role in self.reader.may_share_a_column if role in found]
        if len(required) - len(set(required)) > len(shared) - len(set(shared)):
            raise UserError(f"{table.path}: one column cannot play two of the roles {', '.join(own)}.")
        target = self.target
        if target not in found and (gold := [c for c in self.matches(target, table.columns) if c not in required]):
            found[target] = gold[0]
        return {role: found[role] for role in roles_of(self.kind) if role in found}
