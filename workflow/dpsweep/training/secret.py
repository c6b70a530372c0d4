"""The secret key of a private run, which exists only while the run does."""

from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.files import is_intact, sealed
from dpsweep.randomness import Randomness, SecretRandomness
from dpsweep.training.run import KEY

_CIPHER = "aes-"


def kept_secret(workspace: Path) -> Randomness:
    """Saved before its first use: after any kill the run draws the same noise, and so spends nothing more."""
    if not (workspace / KEY).exists():
        with sealed(workspace / KEY) as temporary:
            temporary.touch(mode=0o600)
            temporary.write_bytes(Randomness.secret().key)
    if not is_intact(workspace / KEY):
        raise UserError(f"{workspace / KEY} is damaged. Delete that folder to start anew, at the cost of its budget.")
    return SecretRandomness((workspace / KEY).read_bytes())


def ledger_id(randomness: Randomness) -> str:
    """A name for this draw of noise, which says nothing about it but the generator."""
    return _CIPHER + randomness.words(2, "ledger").tobytes().hex()


def used_cipher(ledger_id: str | None) -> bool:
    """False for a secret run of the first release, whose generators were not cryptographic."""
    return (ledger_id or "").startswith(_CIPHER)
