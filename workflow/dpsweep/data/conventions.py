"""What shows only in all of a file's labels together: their tag scheme, and a number that stands for no label."""

import re
from collections import Counter

from dpsweep.data.columns import REQUIRED, Roles, how_to_name
from dpsweep.data.example_types import Example, TaggedSentence
from dpsweep.data.readers.table import Table
from dpsweep.data.tags import are_entity_tags, other_spellings, scheme, to_bio
from dpsweep.errors import UserError

TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
PLACEHOLDERS = ("-1", "-9", "-99", "-100", "-999")
MAYBE_NO_LABEL = {"-", "?", "na", "n/a", "nan", "inf", "<na>", "null", "unlabeled", "unlabelled"}


def make_tags_bio(examples: list[Example], table: Table, roles: Roles) -> None:
    sentences = [example for example in examples if isinstance(example, TaggedSentence)]
    tags = {tag for sentence in sentences for tag in sentence.tags}
    spelling = {}
    if not are_entity_tags(tags):
        are_classes = tags <= set(roles.labels) and not are_entity_tags(roles.labels)
        spelling = {} if are_classes else other_spellings(tags)
        if not spelling:
            if tags & {"O", "o"} and len(tags) > 1:
                table.warnings.append(f"{table.name}: the tags are not all like B-PER, so there is no entity_f1.")
            return
        for sentence in sentences:
            sentence.relabel(spelling)
    found = "BMES" if any(tag.startswith("M-") for tag in tags) else scheme([each.tags for each in sentences])
    changed = 0
    for sentence in sentences:
        bio = to_bio(sentence.tags)
        changed += bio != sentence.tags
        sentence.tags = bio
    if found != "BIO":
        table.notes.append(f"{table.name} has {found} tags, which were converted to BIO.")
    elif changed:
        table.notes.append(f"{table.name}: in {changed:,} sentences an entity began with I-, now read as B-.")


def find_placeholder(examples: list[Example], table: Table, roles: Roles) -> str | None:
    """The label, such as -1, that marks rows without a label. On a scale from -1 to 1 it is a class."""
    counts = Counter(label for example in examples for label in example.labels)
    role = REQUIRED[roles.kind][-1]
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


def check_numeric_labels(examples: list[Example], table: Table, roles: Roles) -> None:
    """A spreadsheet's total, `n/a` for a missing number, or each of many scores would become a class of its own."""
    counts = Counter(example.gold for example in examples)
    numbers = {label for label in counts if re.fullmatch(r"-?[0-9.,]*[0-9]", label)}
    last = examples[-1]
    if last.gold in numbers and counts[last.gold] == 1 and TOTAL.fullmatch(last.inputs["text"]):
        raise UserError(f"{last.where()}: this looks like a total, not an example. Remove the row.")
    others = [example for example in examples if example.gold not in numbers]
    if len(numbers) > 1 and 0 < len(others) < len(examples) / 2:
        table.notes.append(
            f"{table.name}: most labels are numbers, but {len(others):,} are not, the first at {others[0].place}. "
            "They count as classes; leave a missing label blank."
        )
    if len(numbers) > max(20, len(examples) / 4) and not roles.labels and "label" not in roles.named:
        table.questions.append(
            f"{table.path}: are the {len(numbers):,} different numbers in {len(examples):,} rows scores or classes? "
            f"Put scores into a few classes first. If they are classes: {how_to_name(label=table.roles['label'])}"
        )


def ask_about_odd_labels(examples: list[Example], table: Table, roles: Roles) -> None:
    role = REQUIRED[roles.kind][-1]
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
