"""The encoder that a first study names. It follows from the kind of task and the declared language, never from rows."""

import re
from dataclasses import dataclass
from typing import Any

from dpsweep.errors import UserError

_MULTILINGUAL = {"name": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "label": "MiniLM"}


@dataclass(frozen=True)
class FirstModel:
    """`why` is the comment above its `section` of the study. A cross-encoder reads pairs `jointly`."""

    section: dict[str, Any]
    why: str
    jointly: bool = False


def is_english(language: str | None) -> bool:
    if language is not None and not re.fullmatch(r"[^\W\d_]{2,20}([-_]\w{2,8})*", language):
        raise UserError(
            f"--language takes one language, such as en or pt-BR, not '{language}'. For several, leave it out."
        )
    return re.split("[-_]", language or "")[0].casefold() in ("en", "eng", "english")


def first_encoder(readout: str, paired: bool, language: str | None) -> FirstModel:
    """docs/concepts/defaults.md has the scores behind these choices."""
    english = is_english(language)
    if readout == "span" and (english or language is None):
        keys = {"name": "distilbert/distilbert-base-cased-distilled-squad", "head": True}
        return FirstModel(keys, "It answers questions in English already. For another language, give init --language.")
    if readout == "span":
        keys = {"name": "deepset/xlm-roberta-base-squad2", "head": True}
        return FirstModel(keys, "It answers questions in many languages already.")
    if readout == "tokens":
        why = "Small and multilingual. Its middle layers know more about single words than its last ones."
        return FirstModel(_MULTILINGUAL | {"layers": 6}, why)
    if not english:
        return FirstModel(_MULTILINGUAL, "Small and multilingual. For English alone, init --language en names another.")
    if paired:
        why = "A small model for English, which was trained to judge whether one text follows from another."
        return FirstModel({"name": "cross-encoder/nli-MiniLM2-L6-H768", "label": "NLI"}, why, jointly=True)
    keys = {"name": "intfloat/e5-small-v2", "label": "E5", "prefix": "query: "}
    return FirstModel(keys, "A small model for English. Its makers put this prefix before every text.")
