"""How a model reads the turns of a conversation: as plain text, by its chat template, or through an encoder.

A prompt with its completion is a conversation of two turns, and a text without a prompt is one of a single turn.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dpsweep.data.conversations import ASSISTANT, SYSTEM, TOOL, USER, Turn, is_learnt
from dpsweep.errors import UserError
from dpsweep.study.settings import Windows
from dpsweep.tasks.inputs import Input
from dpsweep.tasks.tokenizer import Tokenizer

_AFTER_A_TURN = "\n"
_PARTING = "\U0010ffff"  # Unicode reserves it for a program's own use.
_DECODER = 1  # The type id of the tokens that an encoder-decoder's decoder reads.


class CannotFrame(UserError):
    """The model has no way to read this conversation. The caller says which it is."""


def _is_about_tools(turn: Turn) -> bool:
    return turn["role"] == TOOL or "tool_calls" in turn or "tools" in turn


@dataclass
class Framing(ABC):
    tokenizer: Tokenizer
    windows: Windows

    @property
    def end_id(self) -> int:
        if self.tokenizer.end_id is None:
            raise UserError("The model's tokenizer has no token that ends a text. Choose a decoder such as distilgpt2.")
        return self.tokenizer.end_id

    @property
    def room(self) -> int:
        """So many subwords are left for a prompt with its frame."""
        return self.windows.max_length - self.windows.max_new_tokens

    @abstractmethod
    def prompt(self, turns: list[Turn]) -> list[int]:
        """Give the ids after which the model writes its reply to `turns`."""

    def reply(self, turns: list[Turn], reply: Turn) -> list[int]:
        """Give the ids that the model is to write then, up to the one that ends its turn."""
        return [*self.tokenizer.ids_of(reply["content"]), self.end_id]

    @abstractmethod
    def snippet(self, prompted: bool) -> str:
        """Give Python that sets `given` to the ids of `prompt`, with transformers' `tokenizer`."""

    def check(self, turns: list[Turn]) -> None:
        if any(map(_is_about_tools, turns)):
            raise CannotFrame("uses tools, and the model has no chat template that could show them")

    def _without_the_middle(self, turn: Turn, excess: int) -> Turn:
        """At most half goes at once, so that several long turns each give a part."""
        text = turn["content"]
        starts = [start for start, _ in self.tokenizer.subwords([text])[0].offsets] + [len(text)]
        kept = max(len(starts) - 1 - excess, (len(starts) - 1) // 2)
        begin, end = starts[kept // 2], starts[-1 - (kept - kept // 2)]
        return turn | {"content": text[:begin] + text[max(end, begin + 1) :]}

    def _fitted(self, turns: list[Turn]) -> list[Turn]:
        """Drop the oldest exchanges, and then the middle of the longest turn. A question may stand at either end."""
        while (excess := len(self.prompt(turns)) - self.room) > 0:
            first = int(bool(turns) and turns[0]["role"] == SYSTEM)
            if later := [place for place, turn in enumerate(turns) if place > first and turn["role"] == USER]:
                tools = {"tools": turns[0]["tools"]} if "tools" in turns[0] else {}
                turns = turns[:first] + turns[later[0] :]
                turns[0] = turns[0] | tools
            elif any(turn["content"] for turn in turns):
                longest = max(turns, key=lambda turn: len(turn["content"]))
                turns = [self._without_the_middle(turn, excess) if turn is longest else turn for turn in turns]
            else:
                raise CannotFrame(f"takes {excess + self.room} subwords without any text. Raise 'max_length'")
        return turns

    def _exchanges(self, turns: list[Turn]) -> Iterator[tuple[list[int], list[int], bool]]:
        """Yield each reply to learn after its prompt, and whether that was cut. The last turn is always one."""
        before: list[Turn] = []
        for place, turn in enumerate(turns):
            if is_learnt(turn) or place == len(turns) - 1:
                before = self._fitted(before)
                yield self.prompt(before), self.reply(before, turn), before != turns[:place]
            before = [*before, turn]

    def _input(self, prompt: list[int], reply: list[int]) -> Input:
        ids = [*prompt, *reply][: self.windows.max_length + 1]  # The last is only predicted.
        return Input(ids[:-1], [0] * (len(ids) - 1), list(range(len(prompt) - 1, len(ids) - 1)), ids[len(prompt) :], 1)

    def inputs(self, turns: list[Turn]) -> list[Input]:
        """Replies share an input as long as each prompt continues all before it. The loss is the mean over them."""
        self.check(turns)
        inputs, truncated = list[Input](), False
        for prompt, reply, cut in self._exchanges(turns):
            new = self._input(prompt, reply)
            truncated |= cut or new.target_labels != reply
            if inputs and self._continues(inputs[-1], prompt):
                old = inputs.pop()
                new.target_positions[:0], new.target_labels[:0] = old.target_positions, old.target_labels
            inputs.append(new)
        targets = sum(len(one.target_labels) for one in inputs)
        for one in inputs:
            one.weight, one.truncated = 1 / targets, truncated
        return inputs

    def _continues(self, old: Input, prompt: list[int]) -> bool:
        """Something must stand between two replies, since the last run of targets is the text to generate."""
        whole = [*old.token_ids, old.target_labels[-1]]
        return len(prompt) > len(whole) and prompt[: len(whole)] == whole


class Plain(Framing):
    """A start token comes first. A line break follows each turn, and the end-of-text token each reply."""

    @cached_property
    def _start(self) -> list[int]:
        framed, _, begins = self.tokenizer.single.around([self.end_id])
        return framed[:begins] or [self.end_id]

    @cached_property
    def _after(self) -> list[int]:
        return self.tokenizer.ids_of(_AFTER_A_TURN)

    def prompt(self, turns: list[Turn]) -> list[int]:
        ids = list(self._start)
        for turn in turns:
            ids += self.tokenizer.ids_of(turn["content"])
            ids += [self.end_id] if turn["role"] == ASSISTANT else self._after
        return ids

    def snippet(self, prompted: bool) -> str:
        ids = f" + tokenizer(prompt, add_special_tokens=False).input_ids + {self._after}"
        return f"given = {self._start}{ids * prompted}"


class Templated(Framing):
    """The tokenizer's own chat template frames the turns."""

    def _parted(self, value: Any) -> Any:
        """Part the string of each special token in a user's texts, so that its halves are encoded as text."""
        if isinstance(value, dict):
            return {self._parted(key): self._parted(own) for key, own in value.items()}
        if isinstance(value, list):
            return list(map(self._parted, value))
        return self.tokenizer.special_starts.sub(rf"\g<0>{_PARTING}", value) if isinstance(value, str) else value

    def _rendered(self, turns: list[Turn], asks: bool) -> list[int]:
        from jinja2 import TemplateError

        shown = [{key: value for key, value in turn.items() if key not in ("tools", "weight")} for turn in turns]
        chat, tools = self.tokenizer.for_chat, self._parted(turns[0].get("tools"))
        try:
            text = chat.apply_chat_template(self._parted(shown), tools, add_generation_prompt=asks, tokenize=False)
        except (TemplateError, TypeError, ValueError) as error:
            raise CannotFrame(f"is refused by the model's chat template: {str(error).rstrip('.')}") from None
        return [token for part in text.split(_PARTING) for token in chat.encode(part, add_special_tokens=False)]

    def prompt(self, turns: list[Turn]) -> list[int]:
        return self._rendered(turns or [{"role": USER, "content": ""}], asks=True)

    @cached_property
    def turn_end_id(self) -> int:
        """It is the first special token that the template writes after a reply."""
        turns = [{"role": USER, "content": "?"}, {"role": ASSISTANT, "content": "0"}]
        ids, after = self._rendered(turns, asks=False), list[int]()
        while ids and "0" not in self.tokenizer.text_of(ids[-1:]):
            after.append(ids.pop())
        return next((token for token in reversed(after) if token in self.tokenizer.special_ids), self.end_id)

    def reply(self, turns: list[Turn], reply: Turn) -> list[int]:
        """Where a template asks for a reply in another way than it shows one, the plain text is learnt."""
        prompt = self.prompt(turns)
        whole = self._rendered([*(turns or [{"role": USER, "content": ""}]), reply], asks=False)
        ids = whole[len(prompt) :]
        if whole[: len(prompt)] != prompt:
            if "tool_calls" in reply:
                raise CannotFrame("has a tool call that the model's chat template does not show as a reply")
            ids = self.tokenizer.ids_of(reply["content"])
        return [*ids[: [*ids, self.turn_end_id].index(self.turn_end_id)], self.turn_end_id]

    def check(self, turns: list[Turn]) -> None:
        """A template silently leaves out what it does not know, so the conversation must differ without it."""
        for place, turn in enumerate(turns):
            blank = {"content": "?" + turn["content"]} if turn["role"] in (TOOL, SYSTEM) else {}
            changes = [{key: own for key, own in turn.items() if key != left} for left in ("tool_calls", "tools")]
            for changed in (other for other in (*changes, turn | blank) if other != turn):
                others = [*turns[:place], changed, *turns[place + 1 :]]
                if self._rendered(others, asks=False) == self._rendered(turns, asks=False):
                    left = json.dumps(next(iter(turn.keys() - changed.keys()), turn["role"]))
                    raise CannotFrame(f"has {left}, which the model's chat template leaves out")

    def snippet(self, prompted: bool) -> str:
        return (
            'turns = [{"role": "user", "content": prompt}]\n'
            "given = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)"
        )


class Paired(Framing):
    """An encoder reads the turns, with a line break between them, and a decoder writes the reply."""

    def prompt(self, turns: list[Turn]) -> list[int]:
        text = _AFTER_A_TURN.join(turn["content"] for turn in turns)
        return [*self.tokenizer.single.around(self.tokenizer.ids_of(text))[0], *self.tokenizer.decoder_start]

    def _input(self, prompt: list[int], reply: list[int]) -> Input:
        made, read = super()._input(prompt, reply), len(prompt) - len(self.tokenizer.decoder_start)
        made.type_ids[read:] = [_DECODER] * (len(made.type_ids) - read)
        return made

    def _continues(self, old: Input, prompt: list[int]) -> bool:
        return False

    def snippet(self, prompted: bool) -> str:
        return "given = tokenizer(prompt).input_ids"


def framing_of(tokenizer: Tokenizer, windows: Windows, prompted: bool) -> Framing:
    """A text without a prompt is no conversation, so no template frames it."""
    if tokenizer.decoder_start:
        return Paired(tokenizer, windows)
    return (Templated if prompted and tokenizer.chat else Plain)(tokenizer, windows)


def end_ids(tokenizer: Tokenizer) -> list[int]:
    """List the tokens at which a model stops writing."""
    templated = Templated(tokenizer, Windows())
    return list(dict.fromkeys([templated.end_id, *([templated.turn_end_id] if tokenizer.chat else [])]))
