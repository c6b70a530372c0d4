"""The secret key of a private run, which exists only while the run does."""

from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.files import atomic
from dpsweep.randomness import Randomness, SecretRandomness

KEY = ".secret-key"
_CIPHER = "aes-"


def kept_secret(workspace: Path) -> Randomness:
    """Saved before its first use: after any kill the run draws the same noise, and so spends nothing more."""
    if not (workspace / KEY).exists():
        with atomic(workspace / KEY) as temporary:
            temporary.touch(mode=0o600)
            temporary.write_bytes(Randomness.secret().key)
    key = (workspace / KEY).read_bytes()
    if len(key) != 32:
        raise UserError(f"{workspace / KEY} is damaged. Delete that folder to train this run anew.")
    return SecretRandomness(key)


def ledger_id(randomness: Randomness) -> str:
    """A name for this draw of noise, which says nothing about it but the generator."""
    return _CIPHER + randomness.words(2, "ledger").tobytes().hex()


def used_cipher(ledger_id: str | None) -> bool:
    """False for a secret run of the first release, whose generators were not cryptographic."""
    return (ledger_id or "").startswith(_CIPHER)
