"""All of a run's randomness, derived from one key.

A stream is named by its purpose and step, so a resumed run needs only the key to draw what it would have drawn.
"""

import hashlib
import itertools
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

# Returns the next so many 64-bit words of a stream.
Bits = Callable[[int], np.ndarray]
_ZEROS = memoryview(bytes(2**18))


@dataclass(frozen=True)
class Randomness:
    """It comes from a seed, through generators that are quick and whose streams stay as they are."""

    key: bytes = field(repr=False)

    @staticmethod
    def secret() -> "SecretRandomness":
        return SecretRandomness(secrets.token_bytes(32))

    @staticmethod
    def seeded(seed: int) -> "Randomness":
        return Randomness(hashlib.sha256(f"dpsweep seed {seed}".encode()).digest())

    def words(self, count: int, *stream: str | int) -> np.ndarray:
        """`count` 64-bit words. Those of one stream say nothing about another's, or about the key."""
        name = "/".join(map(str, stream)).encode()
        return np.frombuffer(hashlib.shake_256(self.key + name).digest(8 * count), dtype="<u8")

    def generator(self, *stream: str | int) -> np.random.Generator:
        """It is not cryptographic, whatever the key. Nothing that a guarantee rests on may come from it."""
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.words(4, *stream), pool_size=8)))

    def bits(self, *stream: str | int) -> Bits:
        return self.generator(*stream).bit_generator.random_raw

    def uniform(self, count: int, *stream: str | int) -> np.ndarray:
        """Draw multiples of 2^-53 in [0, 1)."""
        return (self.bits(*stream)(count) >> 11) * 2.0**-53


def _key_stream(cipher: CipherContext, count: int) -> np.ndarray:
    drawn = np.empty(8 * count + 16, dtype=np.uint8)  # The cipher wants room for one more block.
    for start in range(0, 8 * count, len(_ZEROS)):
        cipher.update_into(_ZEROS[: 8 * count - start], drawn[start:].data)
    return drawn[: 8 * count].view("<u8")


class SecretRandomness(Randomness):
    """Each stream is AES-256 in counter mode, under a key of its own."""

    def bits(self, *stream: str | int) -> Bits:
        cipher = Cipher(algorithms.AES256(self.words(4, *stream).tobytes()), modes.CTR(bytes(16))).encryptor()
        return lambda count: _key_stream(cipher, count)


class ChaChaRandomness(SecretRandomness):
    """Each stream is ChaCha20, which a GPU computes as readily as a CPU does AES, under a key of its own.

    Each draw from a stream takes its own number as the nonce, so a kernel need not know how long earlier draws were.
    """

    def bits(self, *stream: str | int) -> Bits:
        cipher = Cipher(algorithms.ChaCha20(self.words(4, *stream).tobytes(), bytes(16)), None).encryptor()
        draws = itertools.count()

        def draw(count: int) -> np.ndarray:
            cipher.reset_nonce(bytes(8) + next(draws).to_bytes(8, "little"))
            return _key_stream(cipher, count)

        return draw

    def keys(self, purpose: str, step: int, indices: Iterable[int]) -> np.ndarray:
        """Give the keys of these streams as [indices, 8], for the kernels of `privacy/cipher.py`."""
        return np.stack([self.words(4, purpose, step, index) for index in indices]).view("<u4")
