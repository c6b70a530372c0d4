"""All of a run's randomness, derived from one key.

A stream is named by its purpose and step, so a resumed run needs only the key to draw what it would have drawn.
"""

import hashlib
import secrets
from dataclasses import dataclass, field
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Randomness:
    key: bytes = field(repr=False)

    @classmethod
    def secret(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @classmethod
    def seeded(cls, seed: int) -> Self:
        return cls(hashlib.sha256(f"dpsweep seed {seed}".encode()).digest())

    def words(self, count: int, *stream: str | int) -> np.ndarray:
        """`count` 64-bit words. Those of one stream say nothing about another's, or about the key."""
        name = "/".join(map(str, stream)).encode()
        return np.frombuffer(hashlib.shake_256(self.key + name).digest(8 * count), dtype="<u8")

    def generator(self, *stream: str | int) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.words(4, *stream), pool_size=8)))
