"""From a cell that holds a conversation to its turns, and from those to a list of texts that a table can store."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from dpsweep.data.values import SPACES, BadValue, as_text, exact_text, holds_turns, nested

# As chat templates take it: a `role`, its `content`, and any of `_FURTHER_KEYS`.
Turn = dict[str, Any]
SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"
_NAMES = {SYSTEM: "developer", USER: "human", ASSISTANT: "gpt chatgpt model bot", TOOL: "function observation"}
_ROLES = {name: role for role, others in _NAMES.items() for name in (role, *others.split())}
_SPEAKER_KEYS = ("role", "from", "speaker", "sender")
_TEXT_KEYS = ("content", "value", "text", "message", "utterance", "parts")
_FURTHER_KEYS = ("tool_calls", "tool_call_id", "name", "weight")
_FURTHER = "with"


def _first(entry: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    if any(isinstance(part, dict) and part.get("text") is None for part in parts):
        raise BadValue("a turn holds something other than text, such as an image. Remove that part.")
    return "\n".join(exact_text(part["text"] if isinstance(part, dict) else part) for part in parts).strip(SPACES)


def _call(call: Any) -> dict[str, Any]:
    """OpenAI's files hold the arguments as a JSON text, and templates take them as a mapping."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise BadValue('a tool call names no function. Write it as {"function": {"name": ..., "arguments": ...}}.')
    named = {"name": function["name"], "arguments": nested(function.get("arguments") or {})}
    return {"type": "function", "function": named} | ({"id": call["id"]} if call.get("id") else {})


def _turn(entry: Any) -> Turn:
    if not isinstance(entry, dict):
        raise BadValue(f"a turn must be a mapping with a role and a content, not {str(entry)[:60]}.")
    if (name := exact_text(_first(entry, _SPEAKER_KEYS)).strip().lower()) not in _ROLES:
        raise BadValue(f"a turn has the unknown role '{name[:60]}'. Rename it to one of {', '.join(_NAMES)}.")
    if entry.get("function_call"):
        entry = entry | {"tool_calls": [entry["function_call"]]}
    turn: Turn = {"role": _ROLES[name], "content": _text(_first(entry, _TEXT_KEYS))}
    turn |= {key: entry[key] for key in _FURTHER_KEYS if entry.get(key) not in (None, "", [])}
    if calls := nested(turn.get("tool_calls")):
        turn["tool_calls"] = list(map(_call, calls if isinstance(calls, list) else [calls]))
    return turn


def as_turns(value: Any, speaker: str) -> list[Turn]:
    """A cell that holds a plain text is one turn of `speaker`, and a blank one is none."""
    if not holds_turns(value):
        return [{"role": speaker, "content": text}] if (text := as_text(value)) else []
    entries = nested(value)
    if isinstance(entries, dict):
        entries = next(iter(entries.values()))
    if not isinstance(entries, list):
        raise BadValue("this begins as a conversation, but is no whole list of turns. Save the data as JSON Lines.")
    return list(map(_turn, entries))


def said_in(turn: Turn) -> str:
    """Give the turn's text, or else its tool calls."""
    calls = [call["function"] for call in turn.get("tool_calls", ())]
    return turn["content"] or (json.dumps(calls, ensure_ascii=False, default=str) if calls else "")


def is_learnt(turn: Turn) -> bool:
    """OpenAI's files give the weight 0 to a reply that only serves as context."""
    return turn["role"] == ASSISTANT and turn.get("weight") != 0 and bool(said_in(turn))


def stored_turns(turns: Iterable[Turn]) -> Iterator[str]:
    for turn in turns:
        yield f"{turn['role']}: {turn['content']}"
        if further := {key: value for key, value in turn.items() if key not in ("role", "content")}:
            yield f"{_FURTHER}: {json.dumps(further, default=str)}"


def restored_turns(stored: Iterable[str]) -> list[Turn]:
    turns: list[Turn] = []
    for role, _, text in (line.partition(": ") for line in stored):
        if role == _FURTHER:
            turns[-1] |= json.loads(text)
        else:
            turns.append({"role": role, "content": text})
    return turns
