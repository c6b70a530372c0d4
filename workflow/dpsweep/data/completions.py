"""Reading texts to learn to write: alone, after a prompt, or as the replies of a conversation."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dpsweep.data.conversations import ASSISTANT, SYSTEM, USER, Turn, as_turns, is_learnt, said_in, stored_turns
from dpsweep.data.example_types import Example
from dpsweep.data.row_reader import RowReader
from dpsweep.data.table import Row, Table, first_named, how_to_name, how_to_rule_out, is_prose, plain
from dpsweep.data.values import BadValue, Unusable, as_text, holds_turns, nested

_BETWEEN_CELLS = re.compile(r"\S\t|\||@\w+$|\S[,;]\S|^[-+]?\d+\s|\s[-+]?\d+$")
_BESIDE_A_PROMPT = {"context": ("input", "context"), "system": ("system", "system_prompt"), "tools": ("tools",)}
_PARTS_OF_A_PROMPT = (
    "prompt", "instruction", "input", "question", "article", "document", "context", "system", "history",
)  # fmt: skip
_BETWEEN_TEXTS = "\n\n"


@dataclass(slots=True, kw_only=True)
class Completion(Example):
    """A conversation has all its `turns`. Its last reply is the `completion`, and all before that the `prompt`."""

    prompt: str | None
    completion: str
    turns: list[str] | None = None

    @property
    def inputs(self) -> dict[str, Any]:
        return {"prompt": self.prompt, "completion": self.completion}

    @property
    def gold(self) -> str:
        return self.completion

    @property
    def shared_text(self) -> str | None:
        return self.prompt

    def shown(self, target: str) -> dict[str, Any]:
        return {f"turn {number}": turn for number, turn in enumerate(self.turns or (), 1)} or self.inputs


def _column_of_turns(table: Table, columns: list[str]) -> str | None:
    rows = table.head(50)
    return next((name for name in columns if any(holds_turns(row.values.get(name)) for row in rows)), None)


def _ending_in(turns: list[Turn], reply: Turn) -> dict[str, Any]:
    """One question with its answer is no more than a prompt with its completion."""
    is_plain = all(len(turn) == 2 for turn in (*turns, reply)) and [turn["role"] for turn in turns] in ([], [USER])
    prompt = _BETWEEN_TEXTS.join(filter(None, map(said_in, turns)))
    return {"prompt": prompt or None, "turns": None if is_plain else list(stored_turns([*turns, reply]))}


class GenerationRows(RowReader):
    """A column of whole conversations plays both roles, `prompt` and `completion`."""

    required = ("completion",)
    optional = ("prompt", *_BESIDE_A_PROMPT)
    may_share_a_column = ("prompt", "completion")
    usual_names: ClassVar = dict.fromkeys(_BESIDE_A_PROMPT, "") | {
        "prompt": "prompt instruction input question source mr article document",
        "completion": "completion response output answer target ref reference summary text content message chosen",
    }
    fields: ClassVar = {"prompt": "text", "completion": "text", "turns": "texts"}
    max_length = 512
    has_label_set = False

    @property
    def _is_whole(self) -> bool:
        return self.columns.get("prompt") == self.columns.get("completion")

    def _turns(self, row: Row, with_completion: bool) -> list[Turn]:
        turns = as_turns(cell := self.cell(row, "prompt"), USER)
        if self._is_whole and turns and self.table.labelled and not holds_turns(cell):
            raise BadValue("expected a conversation, as a list of turns that each have a role and a content.")
        if context := as_text(self.cell(row, "context")):
            asked = turns.pop()["content"] if turns and turns[-1]["role"] == USER else ""
            turns.append({"role": USER, "content": _BETWEEN_TEXTS.join(filter(None, [asked, context]))})
        if with_completion and not self._is_whole:
            said = as_turns(self.cell(row, "completion"), ASSISTANT)
            repeats_the_prompt = len(said) > 1 and said[: len(turns)] == turns  # As preference data does.
            turns = said if repeats_the_prompt else turns + said
        if turns and turns[0]["role"] != SYSTEM:
            turns = as_turns(self.cell(row, "system"), SYSTEM) + turns
        if turns and (tools := nested(self.cell(row, "tools"))):
            if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
                raise BadValue(f"'{self.columns['tools']}' must hold a list of the tools' JSON schemas.")
            turns[0] |= {"tools": tools}
        return turns

    def inputs(self, row: Row) -> dict[str, Any]:
        """A conversation that ends in a reply is given without it."""
        turns = self._turns(row, with_completion=False)
        answered = bool(turns) and turns[-1]["role"] == ASSISTANT
        return _ending_in(turns[:-1] if answered else turns, {"role": ASSISTANT, "content": ""})

    def example(self, row: Row, **about: Any) -> Example:
        turns, cell = self._turns(row, with_completion=True), self.cell(row, "completion")
        if holds_turns(cell) and all(turn["role"] != ASSISTANT for turn in as_turns(cell, ASSISTANT)):
            raise BadValue("the conversation has no turn of the assistant, so there is nothing to learn. Remove it.")
        if not self._is_whole:  # The replies within a prompt are context.
            for turn in turns[: len(turns) - len(as_turns(cell, ASSISTANT))]:
                turn |= {"weight": 0} if turn["role"] == ASSISTANT else {}
        last = max((place for place, turn in enumerate(turns) if is_learnt(turn)), default=None)
        if last is None or (last < len(turns) - 1 and not self.table.labelled):
            raise Unusable("no text")
        if self.columns["completion"] == "completion" and str(row.values.get("label")).lower() == "false":
            raise Unusable("not being accepted")  # As TRL marks an answer that must not be learnt.
        return Completion(**_ending_in(turns[:last], turns[last]), completion=said_in(turns[last]), **about)

    @classmethod
    def find_columns(cls, table: Table, matches: Callable[[str], list[str]]) -> None:
        prompts, completions = matches("prompt")[:1], matches("completion")[:1]
        has_pair = bool(prompts and completions and prompts != completions)
        # Beside its conversations, a file often repeats their first question or holds them as one printed text.
        is_named = not table.named.keys().isdisjoint(cls.may_share_a_column)
        candidates = [*prompts, *completions] if is_named else [*completions, *table.free_columns()]
        if not has_pair and (whole := _column_of_turns(table, sorted(candidates, key=prompts.__contains__))):
            table.roles |= {"prompt": whole, "completion": whole}
        elif is_named:  # The user's choice is not added to.
            return
        elif prompts and plain(prompts[0]) == "instruction":
            table.roles["prompt"] = prompts[0]
        for role, names in _BESIDE_A_PROMPT.items() if "prompt" in table.roles or has_pair else ():
            free = [name for name in table.free_columns() if name not in (*prompts, *completions)]
            is_for_a_text = role == "context" and table.roles.get("completion")
            if role not in table.named and not is_for_a_text and (column := first_named(free, *names)):
                table.roles[role] = column

    @classmethod
    def recognises(cls, table: Table) -> bool:
        """Only if no column is left that could be a label."""
        rows, free = table.head(), table.free_columns()
        columns = [table.roles[role] for role in ("prompt", "completion") if role in table.roles]
        if _column_of_turns(table, columns):
            return True
        cells = [cell for row in rows for column in columns if (cell := row.values.get(column))]
        if table.layout.format in ("lines", "paragraphs"):  # Each line could hold cells, and one of them a label.
            cells = [cell for cell in cells if not _BETWEEN_CELLS.search(cell)]
        are_texts = 3 * sum(is_prose(cell) and nested(cell) is cell for cell in cells) > len(rows)
        return are_texts and not any(map(table.holds_categories, free))

    @classmethod
    def is_for_an_assistant(cls, table: Table) -> bool:
        """Say whether the file's columns are those of instructions, or hold conversations in most rows."""
        columns = [table.roles[role] for role in ("prompt", "completion") if role in table.roles]
        rows = [any(holds_turns(row.values.get(column)) for column in columns) for row in table.head()]
        return "system" in table.roles or "instruction" in map(plain, columns) or 2 * sum(rows) > len(rows)

    def find_conventions(self, examples: list[Example]) -> None:
        table, column = self.table, self.columns.get("prompt")
        if not (column and table.labelled) or self._is_whole:
            return
        are_names = all(len(str(example.shared_text).split()) < 3 for example in examples)
        if are_names and "prompt" not in table.named and (plain(column) == "source" or table.holds_categories(column)):
            table.questions.append(
                f"{table.path}: '{column}' holds short names. Is it the prompt? If so: "
                f"{how_to_name(prompt=column)} If not, {how_to_rule_out(column)}"
            )
        if further := list(filter(self._looks_like_an_input, table.free_columns())):
            role = "system" if plain(further[0]) == "system" else "context"
            joined = "save the parts joined in one column."
            advice = joined if further[1:] or role in self.columns else how_to_name(**{role: further[0]})
            table.questions.append(
                f"{table.path}: the model would see '{column}', but not {', '.join(map(repr, further))}. If that is "
                f"a part of the prompt: {advice} If not, {how_to_rule_out(*further)}"
            )

    def _looks_like_an_input(self, column: str) -> bool:
        """By its name, or unless the user chose both columns, by its sentences. It may be blank in most rows."""
        cells = set(self.table.cells(column)) - {"", "[]"}
        if cells and plain(column) in _PARTS_OF_A_PROMPT:
            return True
        is_text = sum(is_prose(cell) and not holds_turns(cell) for cell in cells) > 1
        return is_text and not self.table.named.keys() >= {"prompt", "completion"}

    def review(self, examples: list[Example]) -> None:
        self.ask_about_other_texts("completion", "prompt")

    @classmethod
    def facts(cls, roles: Collection[str], labels: list[str]) -> dict[str, Any]:
        return super().facts(roles, labels) | {"prompted": not {"prompt", "context", "system"}.isdisjoint(roles)}

    @classmethod
    def shows_targets(cls, examples: Sequence[Example]) -> bool:
        return len({example.gold for example in examples}) > 1

    @classmethod
    def planted(cls, text: str, **about: Any) -> Example:
        return Completion(prompt=None, completion=text, **about)
