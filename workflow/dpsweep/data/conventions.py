"""What shows only in all of a file's labels together: a number or a word that stands for no label."""

import re
from collections import Counter

from dpsweep.data.columns import Roles, how_to_name
from dpsweep.data.example_types import Example
from dpsweep.data.readers.table import Table

PLACEHOLDERS = ("-1", "-9", "-99", "-100", "-999")
MAYBE_NO_LABEL = {"-", "?", "na", "n/a", "nan", "inf", "<na>", "null", "unlabeled", "unlabelled"}


def find_placeholder(examples: list[Example], table: Table, roles: Roles) -> str | None:
    """The label, such as -1, that marks rows without a label. On a scale from -1 to 1 it is a class."""
    counts = Counter(label for example in examples for label in example.labels)
    role = roles.target
    negative = [label for label in counts if re.fullmatch(r"-[\d.]+", label)]
    if len(negative) != 1 or negative[0] not in PLACEHOLDERS:
        return None
    label = negative[0]
    others = {other for other in counts if other.isdigit()}
    is_scale = label[1:] in others and others <= {"0", label[1:]}
    if label not in roles.labels if roles.labels else not is_scale:
        return label
    doubt = f"{table.path}: {label} is read as a class (count: {counts[label]:,}). If it means no label, leave it blank"
    if roles.labels:
        table.warnings += [] if is_scale else [f"{doubt}, or remove it from labels."]
    elif "0" in others and role not in roles.named:
        if 2 * counts[label] < min(counts[other] for other in others):
            table.questions.append(f"{doubt}. If it is a class: {how_to_name(**{role: table.roles[role]})}")
        else:
            table.warnings.append(f"{doubt}, or remove it from labels.")
    return None


def ask_about_odd_labels(examples: list[Example], table: Table, roles: Roles) -> None:
    role = roles.target
    firsts = {} if role in roles.named else {label: each for each in reversed(examples) for label in each.labels}
    for label, first in sorted(firsts.items(), key=lambda item: item[1].number):
        if label.endswith((".", "。")) and label[:-1] in firsts:
            doubt = f"is '{label[:80]}' the label '{label[:-1][:80]}'? If so, spell them alike."
        elif role == "label" and label.lower() in MAYBE_NO_LABEL:
            doubt = f"does '{label}' mean no label? If so, leave it blank."
        else:
            continue
        if label not in roles.labels:
            answer = how_to_name(**{role: table.roles[role]})
            table.questions.append(f"{first.where()}: {doubt} If it is a class of its own: {answer}")
