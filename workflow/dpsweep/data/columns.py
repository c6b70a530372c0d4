"""Finding the column that plays each role."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from dpsweep.errors import UserError, suggest

# Where a file has several of a role's usual names, the first wins and a note says so.
USUAL_NAMES = {
    "text": "premise sentence1 text_a text sentence review content body message tweet comment note",
    "text_pair": "text_pair hypothesis sentence2 text_b",
    "label": "label gold_label labels class category target sentiment",
    "words": "words tokens form word token text sentence",
    "tags": "ner_tags upos tags tag ner labels label pos_tags pos",
    "question": "question query",
    "context": "context passage paragraph",
    "answers": "answers answer answer_text",
    "language": "language lang",
    "translation": "translation_id",
    "group": "",
}
REQUIRED = {"classification": ("text", "label"), "tagging": ("words", "tags"), "qa": ("question", "context", "answers")}
"""The inputs of each kind, and last what is predicted from them."""


class MissingColumn(UserError):
    """The file lacks a column that this kind of task cannot do without."""


def plain(name: str) -> str:
    """A column name without its case, spaces and joining marks."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


def first_named(columns: list[str], *names: str) -> str | None:
    return next((column for name in names for column in columns if plain(column) == plain(name)), None)


def inputs_of(kind: str) -> tuple[str, ...]:
    return (*REQUIRED[kind][:-1], *(("text_pair",) if kind == "classification" else ()))


def roles_of(kind: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*REQUIRED[kind], *inputs_of(kind), "language", "group", "translation")))


@dataclass(frozen=True)
class Roles:
    """The roles that a kind of task needs, and the columns that the user named for them."""

    kind: str
    named: dict[str, str] = field(default_factory=dict)
    labelled: bool = True
    """A file to predict on needs only the inputs."""

    def __post_init__(self) -> None:
        if self.kind not in REQUIRED:
            raise UserError(f"Unknown kind '{self.kind}'. {suggest(self.kind, REQUIRED)}")
        known = roles_of(self.kind)
        for role in self.named:
            if role not in known:
                raise UserError(f"columns: {self.kind} has no role '{role}'. {suggest(role, known)}")

    @property
    def required(self) -> tuple[str, ...]:
        return REQUIRED[self.kind] if self.labelled else REQUIRED[self.kind][:-1]

    @property
    def all(self) -> tuple[str, ...]:
        return roles_of(self.kind) if self.labelled else inputs_of(self.kind)

    def _matches(self, role: str, columns: list[str]) -> list[str]:
        if role in self.named:
            name = self.named[role]
            return [c for c in columns if c == name] or [c for c in columns if plain(c) == plain(name)]
        taken = {plain(name) for other, name in self.named.items() if other != "group"}
        usual = [name for name in map(plain, USUAL_NAMES[role].split()) if name not in taken]
        return [column for name in usual for column in columns if plain(column) == name]

    def found_in(self, columns: list[str]) -> int:
        """How many of the roles that training requires these column names fill."""
        return sum(bool(self._matches(role, columns)) for role in REQUIRED[self.kind])

    def filled_by(self, columns: list[str]) -> bool:
        return all(self._matches(role, columns) for role in self.required)

    def resolve(self, columns: list[str], path: Path, notes: list[str]) -> dict[str, str]:
        found = {}
        for role in self.all:
            matches = self._matches(role, columns)
            if len(matches) > 1 and plain(matches[0]) == plain(matches[1]):
                raise UserError(f"{path} has two columns named '{matches[0]}'. Rename one.")
            if matches:
                found[role] = matches[0]
                if len(matches) > 1 and plain(matches[0]) != role:
                    notes.append(
                        f"{path.name.removesuffix('.gz')}: the {role} column is '{matches[0]}', not "
                        f"'{matches[1]}'. To choose, set columns: {{{role}: NAME}}."
                    )
            elif role in self.named or role in self.required:
                shown = [column[:40] for column in columns if column][:30]
                problem = (
                    f"has no column '{self.named[role]}' (columns.{role}). {suggest(self.named[role], shown)}"
                    if role in self.named
                    else f"has no column with a usual name for the {role}. Its columns are: "
                    f"{', '.join(shown)}. Add a header row, or name it with columns: {{{role}: NAME}}."
                )
                if role == "group":
                    problem += " Every split needs it; where each row is another person's, a column of new ids will do."
                raise (MissingColumn if role in self.required else UserError)(f"{path} {problem}")
        required = [found[role] for role in (*REQUIRED[self.kind], "text_pair") if role in found]
        if len(set(required)) < len(required):
            raise UserError(f"{path}: one column cannot play two of the roles {', '.join(REQUIRED[self.kind])}.")
        return found
