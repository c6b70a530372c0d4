"""Holding data that is taken as public apart from the data that epsilon protects."""

from dpsweep.errors import UserError
from dpsweep.tasks.split import Split

# Short texts such as "Thanks!" recur between unrelated data sets, so some overlap is no sign of a mistake.
_MOST_SHARED = 0.2


def check_apart(public: Split, private: Split) -> None:
    theirs, ours = (set(split.task.texts(split.examples)) for split in (public, private))
    if len(theirs & ours) > _MOST_SHARED * min(len(theirs), len(ours)):
        raise UserError(
            f"{len(theirs & ours):,} training texts are also in the task to warm-start from, which trains without "
            "privacy, so epsilon would not protect them. Warm-start from other data."
        )
