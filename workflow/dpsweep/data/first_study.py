"""A commented study for one data file. No setting in it that an export shows is fitted to the rows."""

import math
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from dpsweep.data.completions import GenerationRows
from dpsweep.data.division import Division
from dpsweep.data.example_types import Example, input_key
from dpsweep.data.finding.examples import layout_to_state
from dpsweep.data.first_model import first_encoder, is_english
from dpsweep.data.inspect import Reading, read_checked
from dpsweep.data.readers.folders import is_imdb
from dpsweep.data.table import Table, how_to_rule_out, one_line_of_yaml, plain
from dpsweep.data.values import person_id
from dpsweep.errors import UserError
from dpsweep.registry import row_reader, task_kind
from dpsweep.study.load import load_study
from dpsweep.study.model import SPLITS, Shares

_TEMPLATE = Path(__file__).with_name("study.yaml.jinja")
_DELTA = 1e-6
# The length limit and the most subwords to generate, for an assistant.
_FOR_AN_ASSISTANT = 1024, 256
_NEW_TOKENS = 64
_VALIDATION_OF_A_RELEASE = 0.05  # It chooses nothing, and only shows the owner how training went.
_BYTES_PER_SUBWORD = 3.5  # Of UTF-8, under a multilingual tokenizer. It errs on the long side for most scripts.
_PERSON = (
    "patient|user|author|person|customer|client|speaker|subject|employee|student|member|account|participant|respondent"
    "|reviewer|caller|sender|writer|rider|guest|email|mrn"
)
_NAMES_A_PERSON = re.compile(rf"(.*\.)?({_PERSON})(id|uuid|no|nr|num|number|name|key|code|ref|hash|email|address|#)?")
_MORE_THAN_CATEGORIES = 20
_ONE_PERSON = """\
Say what one person is, with exactly one of:
  --group COLUMN  rows with the same value there, such as a patient id, are one person's
  --no-group      each row is another person's
Epsilon protects one record. If a person has several rows and they are not grouped, that person is protected far less \
than epsilon says, and rows of theirs in both train and test raise the scores."""
_SWEEP = "A sweep shows what privacy costs. Its results stay with you, so it uses up nothing that a release needs."
_LABELS = """\
Unless they are declared public, each private run picks its labels by a noisy threshold on people. That takes a tenth \
of its budget, and drops labels that few people have (under about 30 people at epsilon 3, 80 at epsilon 1).
If the list is no secret, declare it with --public-labels, or with `public_labels: true` in the study."""


def _from_study(file: Path, output: Path) -> str:
    absolute = file.parent.resolve() / file.name
    relative = os.path.relpath(absolute, output.parent.resolve())
    return str(absolute) if relative.startswith(("~", "../../")) else relative


def _questions_about_people(table: Table) -> Iterator[str]:
    """A name such as `customer_type` counts only if the column has too many values to hold categories."""
    columns = [name for name in table.free_columns() if re.search(_PERSON, plain(name))]
    counts: dict[str, Counter[int]] = {column: Counter() for column in columns}
    for row in table.rows() if columns else ():
        for column, seen in counts.items():
            if (cell := row.values.get(column)) is not None and (person := person_id(str(cell))).strip():
                seen[hash(person)] += 1
    for column, seen in counts.items():
        if seen.total() > len(seen) and (_NAMES_A_PERSON.fullmatch(plain(column)) or len(seen) > _MORE_THAN_CATEGORIES):
            yield (
                f"{table.path}: does '{column}' say whose a row is? Its values repeat: {seen.total():,} rows have "
                f"{len(seen):,} different ones, and a person with several rows is protected far less than epsilon "
                f"says. If it does, give --group {shlex.quote(column)} in place of --no-group. "
                f"If not, {how_to_rule_out(column)}"
            )


def _divide(examples: list[Example], file: Path, shares: Shares) -> dict[str, list[Example]]:
    """A seed that was fitted to the rows would let one person move the others, so another is only suggested."""

    def parts(seed: int) -> dict[str, list[Example]]:
        return Division(validation=shares.validation, test=shares.test, seed=seed).divide(examples)

    if all(map((found := parts(shares.seed)).get, SPLITS)):
        return found
    seeds = (f"Add data, or give --seed {seed}." for seed in range(20) if all(map(parts(seed).get, SPLITS)))
    raise UserError(
        f"{file} has too few different groups or texts to divide into train, validation and test: by chance, one is "
        f"empty. {next(seeds, 'Add data.')}"
    )


def _subwords(text: str) -> float:
    return len(text.encode()) / _BYTES_PER_SUBWORD


def _is_for_an_assistant(reading: Reading) -> bool:
    return issubclass(reader := row_reader(reading.kind), GenerationRows) and reader.is_for_an_assistant(reading.table)


def _lengths(reading: Reading) -> tuple[int, int]:
    new = 2 * _NEW_TOKENS if task_kind(reading.kind).draws_labels else _NEW_TOKENS
    return _FOR_AN_ASSISTANT if _is_for_an_assistant(reading) else (row_reader(reading.kind).max_length, new)


def _hints(reading: Reading, train: list[Example]) -> Iterator[str]:
    """What the rows suggest. It is left to the user, since an export would show the choice."""
    task, (longest, new) = task_kind(reading.kind), _lengths(reading)
    long_texts = sum(_subwords(input_key(example.inputs)) > longest for example in train)
    long_prompts = sum(_subwords(example.inputs.get("prompt") or "") > longest - new for example in train)
    if long_prompts > len(train) / 100:
        yield (
            f"About {long_prompts:,} prompts may be longer than {longest - new} subwords, and then lose their "
            "middle or their oldest turns. To keep them whole, raise `max_length`."
        )
    if task.generates and long_texts > len(train) / 20:
        yield f"Many of your texts may be over {longest} subwords, and are then cut. To read more, raise `max_length`."
    to_write = (example.inputs.get("completion") or example.inputs["text"] for example in train)
    if task.generates and sum(_subwords(text) > new for text in to_write) > len(train) / 10:
        yield f"Many of the texts to write may be over {new} subwords. To write more, raise `max_new_tokens`."
    counts = Counter(label for example in train for label in example.labels)
    if task.problem_type == "single_label_classification" and max(counts.values()) > 3 * min(counts.values()):
        yield "Your classes differ much in size, and accuracy would hide the rare ones. Look at macro F1 as well."


def _save(output: Path, **values: Any) -> None:
    """It leaves no file unless that is a study that loads."""
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters["quoted"] = one_line_of_yaml
    text = environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(name=output.stem, **values)
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("xb") as study:
        study.write(text.encode())
    try:
        load_study(output)
    except UserError:
        output.unlink()
        raise


def write_study(
    file: Path | str,
    *,
    group: str | None = None,
    no_group: bool = False,
    kind: str | None = None,
    columns: Mapping[str, str] | None = None,
    layout: Mapping[str, Any] | None = None,
    unused: Sequence[str] = (),
    exact_labels: bool = False,
    model: str | Path | None = None,
    language: str | None = None,
    public_labels: bool = False,
    output: Path | str | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    seed: int = 0,
) -> Path:
    """Write a sweep, or with `epsilon` the one run of a release. Print what was read, and return the study's path."""
    file, columns = Path(file), dict(columns or {})
    if epsilon is not None and not 0 < epsilon < math.inf:
        raise UserError("--epsilon must be positive and finite, such as 3. Leave it out for a sweep over several.")
    if delta is not None and not 0 < delta < 1:
        raise UserError("--delta must lie between 0 and 1, such as 1e-7.")
    if not 0 <= seed < 2**32:
        raise UserError("--seed must be a small whole number, such as 1.")
    if (group is not None) == no_group or "group" in columns:
        raise UserError(_ONE_PERSON)
    output = Path(output or f"{Path(file.absolute().name.removesuffix('.gz')).stem}.yaml")
    if output.exists():
        raise UserError(f"{output} exists, and is left as it is. Choose another name with --output.")
    if output.resolve().is_relative_to(file.resolve()):
        raise UserError(f"{output} would lie among the data. Work from another folder, or give --output.")
    if is_imdb(file):
        raise UserError(f"{file} is laid out as IMDb, and has its own splits. Unpack it, and name its folder 'train'.")
    unused = [unused] if isinstance(unused, str) else unused
    reading = read_checked(
        file, kind, columns | ({} if group is None else {"group": group}), layout, unused, exact_labels
    )
    table, labels = reading.table, reading.labels or list(row_reader(reading.kind).fixed_labels)
    if questions := [*table.questions, *(_questions_about_people(table) if no_group else ())]:
        raise UserError("\n".join(questions))
    if len(labels) == 1:
        raise UserError(f"{file} has one label in every row. Name the right column with --column ROLE=NAME.")
    validation = _VALIDATION_OF_A_RELEASE if epsilon else Shares().validation
    parts = _divide(reading.examples, file, division := Shares(validation=validation, seed=seed))
    unit = next((role for role in ("group", "translation") if role in table.roles), "example")
    records = len({getattr(example, unit, None) or example.number for example in parts["train"]})
    if 2 * records * (delta or _DELTA) >= 1:
        raise UserError(
            f"{file} has {records:,} training records, and delta must be well below one over their number. "
            f"Give --delta 1e-{len(str(records)) + 1}. A release shows delta, so choose a round one."
        )
    _save(
        output,
        kind=reading.kind,
        readout=task_kind(reading.kind).readout,
        file=_from_study(file, output),
        division=division,
        layout=layout_to_state(table),
        columns=table.roles,
        labels=labels,
        public_labels=public_labels,
        model=model and (_from_study(Path(model), output) if Path(model).exists() else str(model)),
        encoder=first_encoder(task_kind(reading.kind).readout, "text_pair" in table.roles, language),
        unit=unit,
        assistant=_is_for_an_assistant(reading),
        max_new_tokens=_lengths(reading)[1],
        epsilon=epsilon,
        delta=f"{delta or _DELTA:g}".replace("e-0", "e-"),
        max_length=_lengths(reading)[0],
    )
    roles = ", ".join(f"{role} from {one_line_of_yaml(name)}" for role, name in table.roles.items())
    print(f"Wrote {output}: {reading.kind}, with {roles}.\n")
    reading.show()
    print(f"\nExamples: {', '.join(f'{len(parts[split]):,} {split}' for split in SPLITS)}.")
    print(f"Epsilon protects one {unit}, of {records:,} in training{', and those in test' * bool(epsilon)}.")
    table.notes += _hints(reading, parts["train"])
    if task_kind(reading.kind).generates and language and not (model or is_english(language)):
        table.warnings.append("The study's model writes English only. Name one for your language under `models`.")
    for remark in reading.remarks(parts):
        print(remark)
    if labels:
        print(f"\nLabels: {', '.join(map(one_line_of_yaml, labels[:20]))}{', ...' * (len(labels) > 20)}")
        print("You declared them public, so a release shows them all." if public_labels else _LABELS)
    study = shlex.quote(f"./{output}" if str(output).startswith("-") else str(output))
    if epsilon:
        print(f"\nThe run spends epsilon {epsilon:g} once, so check the study first.")
        print(f"\nNext:\n  dpsweep plan {study}\n  dpsweep run {study}")
    else:
        release = "synthetic --epsilon 8" if task_kind(reading.kind).draws_labels else "model --epsilon 3"
        print(f"\n{_SWEEP}\n\nNext:\n  dpsweep run {study}\n  dpsweep release {study} {release}")
    return output
