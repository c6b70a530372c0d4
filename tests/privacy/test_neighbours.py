"""Private rows reach a published folder only through the mechanisms, for every kind of task."""

import json
from itertools import count

import pytest
import yaml

from dpsweep.analysis import noisy_scores
from dpsweep.data.division import lot
from dpsweep.data.first_study import write_study
from dpsweep.exports.export import export
from dpsweep.exports.finished import Finished
from dpsweep.privacy.mechanisms.labels import Election
from dpsweep.registry import task_kind
from dpsweep.training import balance, centres, start, terms
from dpsweep.training.gradient import Gradients
from support.families import save_family
from support.studies import run_here

HUGE = 'a 5" phone, "unclosed ' + "word " * 3000
READ_AS = {"synthesis": "classification"}
FOR_THE_OWNER = ("reference", "untrained", "score", "tabulate", "plot", "report")


def usual_row(kind, number):
    good, name = number % 2, "abcdefgh"[number % 8]
    return {
        "classification": {"text": f"{name} {number}", "label": "good" if good else "bad"},
        "multilabel": {"text": f"{name} {number}", "labels": ["good", "bad"][: 1 + good]},
        "tagging": {"words": [name, "in", str(number)], "tags": ["B-PER", "O", "B-LOC" if good else "O"]},
        "qa": {"question": "who", "context": f"{name} is {number}", "answers": {"text": [name], "answer_start": [0]}},
        "generation": {"prompt": f"{name} {number}", "completion": f"hi {name}"},
    }[READ_AS.get(kind, kind)]


def hostile_rows(kind):
    """A label of their own, a huge text with odd quotes, and no answer or prompt."""
    return {
        "classification": [{"text": HUGE, "label": "a-secret"}, {"text": "none", "label": ""}],
        "multilabel": [{"text": HUGE, "labels": ["a-secret", "good"]}, {"text": "none", "labels": []}],
        "tagging": [{"words": HUGE.split(), "tags": ["B-A-SECRET"] + ["O"] * (len(HUGE.split()) - 1)}],
        "qa": [{"question": "why", "context": HUGE, "answers": {"text": [], "answer_start": []}}],
        "generation": [{"prompt": HUGE, "completion": HUGE}, {"prompt": "", "completion": "a-secret"}],
    }[READ_AS.get(kind, kind)]


def person_in(split):
    low, high = {"test": (0, 0.1), "train": (0.2, 1)}[split]
    return next(name for number in count() if low <= lot(name := f"x{number}", "split 0") < high)


@pytest.fixture
def hold_outputs(monkeypatch):
    """What each mechanism gives for the first file is played back for every later one."""
    tape, heard = [], []

    def held(function):
        def playing(*arguments):
            drawn = function(*arguments)
            if len(heard) == len(tape):
                tape.append(drawn)
            heard.append(drawn)
            return tape[len(heard) - 1]

        return playing

    def noisy_sum(gradients, *arguments):
        private(gradients, *arguments)
        return gradients.total.flat.clone()

    private, held_sum = Gradients.private, held(noisy_sum)
    monkeypatch.setattr(Gradients, "private", lambda own, *rest: own.total.flat.copy_(held_sum(own, *rest)))
    for owner, name in (
        (terms, "noisy_count"),
        (terms, "label_counts"),
        (centres, "label_centres"),
        (Election, "elected"),
        (start, "noisy_mean"),
        (balance, "noisy_tally"),
        (noisy_scores, "noisy_sums"),
    ):
        monkeypatch.setattr(owner, name, held(getattr(owner, name)))
    return heard


def published(folder, monkeypatch, kind, model, rows, released):
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("DPSWEEP_LEDGER_DIR", str(folder / "ledger"))
    (folder / "notes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    study = write_study("notes.jsonl", group="who", kind=kind, model=model, epsilon=30 if released else None).resolve()
    stated = yaml.safe_load(study.read_text()) | {"epsilons": [30], "seeds": [1], "references": False}
    stated["training"] |= {"steps": 2} | ({"max_new_tokens": 2} if task_kind(kind).generates else {})
    if kind == "synthesis":
        stated["training"]["batch_size"] = 16
        stated["tasks"][0]["synthesis"]["judge"] = str(model)
        del stated["tasks"][0]["exposure"]
    study.write_text(yaml.safe_dump(stated))
    root, _ = run_here(study, FOR_THE_OWNER)
    if not released:
        export(Finished.find(str(*root.glob("runs/*"))), root / "release/notes/model", False)
    files = (root / "release/notes/model").rglob("*")
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files if file.is_file()}


@pytest.mark.parametrize(
    ("kind", "released"),
    [
        *((kind, True) for kind in ("classification", "multilabel", "tagging", "qa", "generation")),
        ("classification", False),
        ("synthesis", False),
    ],
)
def test_a_hostile_person_changes_no_byte_but_through_the_mechanisms(
    tmp_path, model, monkeypatch, hold_outputs, kind, released
):
    if task_kind(kind).generates:
        model = save_family(tmp_path / "decoder", "gpt2", num_hidden_layers=1, max_position_embeddings=512)
    rows = [usual_row(kind, number) | {"who": f"p{number // 2}", "language": "en"} for number in range(120)]
    hostile = [
        row | {"who": person_in(split), "language": "tlh"} for split in ("train", "test") for row in hostile_rows(kind)
    ]
    without = published(tmp_path / "without", monkeypatch, kind, model, rows, released)
    first = list(hold_outputs)
    hold_outputs.clear()
    assert published(tmp_path / "with", monkeypatch, kind, model, hostile + rows, released) == without
    assert len(hold_outputs) == len(first) >= 3 and "release/notes/model/model.safetensors" in without
    assert "secret" not in str([drawn for drawn in hold_outputs if isinstance(drawn, list)]).lower()
    if released:  # The noisy sums have a column for each of the model's labels, and none for the others.
        shapes = [{name: len(sums[0]) for name, sums in drawn[-1][0].items()} for drawn in (first, hold_outputs)]
        assert shapes[0] == shapes[1]
