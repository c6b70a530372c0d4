"""The answers to a question, each with a verified place in its context."""

import re
from typing import Any

from dpsweep.data.values import BadValue, as_label, exact_text, nested


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _texts_and_starts(answers: Any, starts: Any) -> list[tuple[Any, Any]]:
    if isinstance(answers, dict):
        if "text" not in answers:
            raise BadValue("an answer needs the key 'text', and may have 'answer_start'.")
        answers, starts = answers["text"], answers.get("answer_start")
    answers, starts = _listed(answers), _listed(starts)
    if any(isinstance(answer, dict) for answer in answers):
        return [pair for answer in answers for pair in _texts_and_starts(answer, None)]
    if answers and starts and len(starts) != len(answers):
        raise BadValue(f"there are {len(answers)} answers but {len(starts)} starts.")
    return [(answer, starts[index] if starts else None) for index, answer in enumerate(answers)]


def _occurrences(text: str, context: str) -> list[int]:
    """Where the text stands as whole words, or failing that anywhere: Chinese and Thai have no spaces."""
    for pattern in (rf"(?<!\w)(?={re.escape(text)}(?!\w))", rf"(?={re.escape(text)})"):
        if found := [match.start() for match in re.finditer(pattern, context)]:
            return found
    raise BadValue(f"the answer '{text[:60]}' is not in its context. Copy it exactly, or leave it empty for none.")


def locate_answers(answers: Any, starts: Any, context: str) -> tuple[list[str], list[int], set[str]]:
    """The texts, their starts, and what had to be done to find them."""
    if not (isinstance(answers, str) and answers.strip() != "[]" and answers in context):
        answers = nested(answers)
    texts, found, repairs = [], [], set()
    for answer, given in _texts_and_starts(answers, nested(starts)):
        raw = exact_text(answer)
        if not (text := raw.strip()):
            continue
        number = as_label(given)
        if number and not re.fullmatch(r"-?\d{1,9}", number):
            raise BadValue(f"the start of an answer must be a whole number, not '{number[:20]}'.")
        if not number:
            start, *others = _occurrences(text, context)
            if others:
                repairs.add("an answer with no start that occurs more than once; the first was taken")
        else:
            start = int(number) + len(raw) - len(raw.lstrip())
            if start < 0 or not context.startswith(text, start):
                start = min((abs(index - start), index) for index in _occurrences(text, context))[1]
                repairs.add("an answer that is not at its stated start; the nearest occurrence was taken")
        texts.append(text)
        found.append(start)
    return texts, found, repairs
