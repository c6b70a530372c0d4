"""SQuAD's exact match and token F1, extended to scripts that are written without spaces."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

UNSPACED = re.compile(
    "["
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar, Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff\uff66-\uff9f"  # kana, bopomofo, ideographic marks
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
    "]"
)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
# SQuAD keeps the dashes and curly quotes of English text, so its published scores depend on them.
_KEPT_BY_SQUAD = re.compile("[\u0080-\u00ff\u2000-\u206f]")


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    """Give 1 if the prediction equals any answer once normalised. No answers means unanswerable."""
    return float(_tokens(prediction) in _gold_tokens(answers))


def token_f1(prediction: str, answers: Sequence[str]) -> float:
    """Give the best F1 between the prediction's tokens and one answer's. No answers means unanswerable."""
    predicted = _tokens(prediction)
    return max(_overlap(predicted, gold) for gold in _gold_tokens(answers))


def split_words(text: str) -> list[str]:
    """Give the words in lower case, without punctuation. In a script without spaces, each character is a word."""
    unmarked = "".join(" " if _is_punctuation(character, unspaced=True) else character for character in text.lower())
    return UNSPACED.sub(r" \g<0> ", unmarked).split()


def _overlap(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return float(predicted == gold)
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))


def _gold_tokens(answers: Sequence[str]) -> list[list[str]]:
    if isinstance(answers, str):
        raise ValueError("answers must be a list of strings, not one string")
    return [tokens for answer in answers if (tokens := _tokens(answer))] or [[]]


def _tokens(text: str) -> list[str]:
    unspaced = UNSPACED.search(text) is not None
    text = "".join(character for character in text.lower() if not _is_punctuation(character, unspaced))
    return UNSPACED.sub(r" \g<0> ", _ARTICLES.sub(" ", text)).split()


def _is_punctuation(character: str, unspaced: bool) -> bool:
    if character.isascii():
        return character in string.punctuation
    return unicodedata.category(character)[0] == "P" and (unspaced or not _KEPT_BY_SQUAD.match(character))
