"""A model's tokenizer, with subwords and special tokens kept apart so that tasks can cut windows."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers

from dpsweep.files import once_per_version, read_json
from dpsweep.models.contract import Contract


@once_per_version
def _read(file: Path) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer.from_file(str(file))
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True  # "[SEP]" in a user's text is text.
    return backend


class Tokenizer:
    def __init__(self, model: Path) -> None:
        self.backend = _read(model / "tokenizer.json")
        description = read_json(model / "model.json")
        self.unknown_id: int = description["unknown_id"]
        self.end_id: int | None = description.get("end_id")
        self.contract = Contract(**description.get("contract", {}))
        # An encoder-decoder begins each text with these ids.
        self.decoder_start: list[int] = description.get("decoder_start", [])
        # The `chat_template`, with the special tokens that it may name.
        self.chat: dict[str, str] = description.get("chat", {})
        self.byte_level = isinstance(self.backend.decoder, tokenizers.decoders.ByteLevel) or isinstance(
            self.backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel
        )

    def subwords(self, texts: Sequence[str]) -> list[tokenizers.Encoding]:
        return self.backend.encode_batch(list(texts), add_special_tokens=False)

    def ids_of(self, text: str) -> list[int]:
        """A unigram tokenizer finds "</s>" among its subwords however it is set, so such a token is cut in two."""
        ids = []
        for token in self.backend.encode(text, add_special_tokens=False).ids:
            name = self.backend.id_to_token(token) if token in self.special_ids and token != self.unknown_id else ""
            ids += [part for half in self.subwords([name[:1], name[1:]]) for part in half.ids] if name else [token]
        return ids

    @cached_property
    def special_ids(self) -> set[int]:
        return {number for number, token in self.backend.get_added_tokens_decoder().items() if token.special}

    @cached_property
    def special_starts(self) -> re.Pattern[str]:
        """It matches the first character of a special token's string."""
        names = (re.escape(str(self.backend.id_to_token(number))) for number in self.special_ids)
        return re.compile(f"(?={'|'.join(names) or '(?!)'}).", re.DOTALL)

    @cached_property
    def for_chat(self) -> Any:
        """This is transformers' tokenizer, which applies the chat template."""
        from transformers import PreTrainedTokenizerFast

        return PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer.from_str(self.backend.to_str()), **self.chat
        )

    def text_of(self, ids: Sequence[int]) -> str:
        return self.backend.decode(list(ids))

    def word_subwords(self, words: Sequence[str]) -> list[list[int]]:
        """Cut each word as it would be cut after a space, into at least one subword."""
        spaced = [f" {word}" for word in words] if self.byte_level else words
        return [encoding.ids or [self.unknown_id] for encoding in self.subwords(spaced)]

    @cached_property
    def prefix(self) -> list[int]:
        """These are the subwords of the contract's prompt."""
        return self.subwords([self.contract.prefix.rstrip()])[0].ids

    def window_length(self, max_length: int) -> int:
        """A sentence encoder is poor on windows longer than those it was trained on."""
        return min(max_length, self.contract.length or max_length)

    @cached_property
    def single(self) -> "Frame":
        return Frame(self.backend.encode("a"), self.unknown_id)

    @cached_property
    def pair(self) -> "Frame":
        return Frame(self.backend.encode("a", "a"), self.unknown_id)


class Frame:
    """The special tokens around one text or two are read off an encoded probe. A decoder may have none."""

    def __init__(self, probe: tokenizers.Encoding, if_empty: int) -> None:
        self._if_empty = if_empty
        # Each slot is a special token's id or, for a text, None; with its type id.
        self._slots: list[tuple[int | None, int]] = []
        inside = None
        for token, kind, text in zip(probe.ids, probe.type_ids, probe.sequence_ids, strict=True):
            if text is None or text != inside:
                self._slots.append((token if text is None else None, kind))
            inside = text
        self.specials = sum(token is not None for token, _ in self._slots)

    def around(self, *texts: list[int]) -> tuple[list[int], list[int], int]:
        """Give the token ids, the type ids, and the position at which the last text starts."""
        token_ids: list[int] = []
        type_ids: list[int] = []
        remaining, start = iter(texts), 0
        for token, kind in self._slots:
            if token is None:
                start = len(token_ids)
            part = next(remaining) if token is None else [token]
            token_ids += part
            type_ids += [kind] * len(part)
        return token_ids or [self._if_empty], type_ids or [0], start
