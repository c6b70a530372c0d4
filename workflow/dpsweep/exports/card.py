"""The model card. It gives no exact score, count or hash, since the guarantee covers none of them."""

import json
import re
from pathlib import Path

from dpsweep import __version__
from dpsweep.exports.finished import Finished
from dpsweep.exports.model import Model
from dpsweep.exports.synthetic import ON_THE_CARD
from dpsweep.models.network import Usage
from dpsweep.privacy.mechanisms.labels import LABELS
from dpsweep.privacy.statement import Statement
from dpsweep.registry import row_reader
from dpsweep.report.tables.layout import markdown_text, one_line


def _text(text: str) -> str:
    """On one line, where nothing in it can start a list, a heading or a block of code."""
    return re.sub(r"^(\d*)([-+.)=])", r"\1\\\2", markdown_text(one_line(text).strip()))


def _bullets(items: list[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _to_sign(statement: Statement) -> list[str]:
    """The first screen: whose data, when, one epsilon, what it means, and where it ends."""
    own, claim, guarantee = statement.protection, statement.claim, list(map(_text, statement.guarantee()))
    if own is None or claim is None:
        return guarantee
    facts = {
        "Data set": statement.data_set or statement.run,
        "Date": statement.made or "",
        "One protected record": own.record,
        "Guarantee": f"Differential privacy with {claim.outcome}",
    }
    table = [
        "| | |",
        "|---|---|",
        *(f"| **{name}** | {markdown_text(one_line(value))} |" for name, value in facts.items()),
    ]
    return [
        "\n".join(table),
        " ".join(guarantee),
        f"**Covered:** {statement.covered}",
        "**Not covered:**",
        _bullets(statement.not_covered),
        *map(_text, statement.history()),
    ]


def _command(model: Model) -> str:
    if model.task.draws_labels:
        return ON_THE_CARD
    return f"`dpsweep predict FOLDER FILE` {'answers the prompts of' if model.task.generates else 'labels'} a file."


def model_card(run: Finished, model: Model, usage: Usage, statement: Statement) -> str:
    source, record = run.pretrained.source, run.record
    header = {"pipeline_tag": model.task.pipeline_tag}
    if usage.library:
        header["library_name"] = usage.library
    if not (Path(source.name).is_absolute() or source.vectors or source.dimensions):
        header["base_model"] = source.name
    base = "word vectors" if source.vectors or source.dimensions else Path(source.name).name
    parts = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"]),
        f"# {_text(statement.data_set or run.name)}: a {model.kind} model",
        *(f"> **Warning:** {_text(warning)}" for warning in statement.warnings),
        *_to_sign(statement),
        *(["## Scores", _text(statement.scores.words())] if statement.scores else []),
        "## Use",
        f"The model is {_text(base)}, trained by dpsweep {__version__} with the strategy `{record.strategy}` and "
        f"learning rate {record.learning_rate:g}.",
        f"{_command(model)} {usage.text}",
    ]
    if row_reader(model.kind).has_label_set:
        parts += ["## Labels", _bullets(model.task.labels)]
        if record.guarantee and record.guarantee.plan.named(LABELS):
            parts.append("They were chosen by a noisy threshold. The model never gives a label that few people had.")
    if method := statement.method():
        parts.append("## How the guarantee comes about")
        parts += [part for title, lines in method.items() for part in (f"### {title}", _bullets(lines))]
    return "\n\n".join([*parts, "`privacy.json` holds this statement as data.\n"])
