"""Synthetic text, from `init` to a release and more rows."""

import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from dpsweep.cli.release import predict_file, sample_file
from dpsweep.data.first_study import write_study
from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.metrics.variety import variety
from dpsweep.privacy.mechanisms.centres import CENTRES, centres_mechanism, label_centres
from dpsweep.privacy.mechanisms.shares import SHARES, label_counts, shares_mechanism
from dpsweep.randomness import Randomness
from dpsweep.report.results import Results
from dpsweep.report.tables.synthesis import synthesis_table
from dpsweep.study.release import ReleaseChoice
from dpsweep.tasks.kinds.synthesis import Synthesis
from dpsweep.training.centres import most_typical
from support.families import save_family
from support.studies import run_here, table

WORDS = {"b": "bbb", "d": "ddd"}


def test_a_record_moves_the_counts_by_at_most_one():
    random, seeded = np.random.default_rng(0), Randomness.seeded(0)
    labels, owners = random.choice(list("abcz"), 200), np.sort(np.r_[np.arange(30), random.integers(30, size=170)])
    whole = label_counts(labels.tolist(), owners, list("abcd"), None, seeded)
    assert whole["a"] == pytest.approx(pd.Series(labels == "a").groupby(owners).mean().sum()) and whole["d"] == 0
    for record in range(30):
        rest = label_counts(labels[owners != record].tolist(), owners[owners != record], list("abcd"), None, seeded)
        assert math.dist(whole.values(), rest.values()) <= 1 + 1e-9


def test_every_label_gets_the_noise_of_the_mechanism():
    known = [str(number) for number in range(2000)]
    counts = label_counts(
        known * 50, np.arange(100_000), [*known, *"abcdefgh"], shares_mechanism(3), Randomness.seeded(0)
    )
    assert np.std([counts[label] for label in known]) == pytest.approx(3, rel=0.05)
    assert any(counts[label] for label in "abcdefgh") and min(counts.values()) == 0


def test_a_record_moves_the_centres_by_at_most_one():
    random, seeded, known = np.random.default_rng(0), Randomness.seeded(0), list("abcd")
    labels, owners = random.choice(list("abcz"), 200), np.sort(np.r_[np.arange(30), random.integers(30, size=170)])
    vectors = 5 + random.normal(size=(200, 6))
    vectors[0, 0] = np.nan
    whole, expected = label_centres(vectors, labels.tolist(), owners, known, None, seeded), np.zeros((4, 6))
    for vector, label, owner in zip(vectors[1:], labels[1:], owners[1:], strict=True):
        if label in known:
            expected[known.index(label)] += vector / np.linalg.norm(vector) / sum(owners == owner)
    np.testing.assert_allclose(whole, expected)
    for others in (owners != record for record in range(30)):
        rest = label_centres(vectors[others], labels[others].tolist(), owners[others], known, None, seeded)
        assert np.linalg.norm(whole - rest) <= 1 + 1e-9


def test_every_centre_gets_the_noise_of_the_mechanism():
    sums = label_centres(
        np.zeros((1, 2000)), ["a"], np.array([0]), ["a", "b"], centres_mechanism(3), Randomness.seeded(0)
    )
    assert sums.std(axis=1) == pytest.approx([3, 3], rel=0.05)


def test_the_rows_that_are_kept_lie_nearest_to_their_own_label():
    angles, labels = np.radians([80, 10, 40, 20, 85, 50]), np.array([0, 0, 0, 1, 1, 1])
    kept = most_typical(np.c_[np.cos(angles), np.sin(angles)], labels, np.diag([9.0, 0.1]), np.array([2, 1]))
    assert kept.tolist() == [False, True, True, False, True, False]


def test_labels_are_drawn_as_they_were_counted():
    drawn = Synthesis(list("abc"), counts={"a": 30, "b": 10, "c": 0}).drawn_labels(4000, seed=0)
    assert drawn.count("a") == pytest.approx(3000, abs=100) and "c" not in drawn
    assert set(Synthesis(list("ab"), counts={"a": 0, "b": 0}).drawn_labels(20, seed=0)) == {"a", "b"}


def test_variety_by_hand():
    found = variety(["It broke again.", "it broke, again", "It broke", "Thanks"], real=["thanks!"])
    assert found == {"rows": 4, "words": 2.25, "distinct_texts": 0.75, "distinct_pairs": 0.4, "copied": 0.25}


@pytest.fixture
def study(tmp_path, model, monkeypatch):
    """Three in four customers have one label, and the rest the other. One has a label that nobody else has."""
    monkeypatch.chdir(tmp_path)
    rows = [(f"c{n // 2}", f"{WORDS[label]} {n % 10}", label) for n in range(480) for label in ["bbbd"[n // 2 % 4]]]
    pd.DataFrame([*rows, *[("c0", "rare", "only_c0")] * 2], columns=["customer", "Body", "Queue"]).to_csv(
        "t.csv", index=False
    )
    writer = save_family(tmp_path / "writer", "gpt2", num_hidden_layers=1)
    file = write_study("t.csv", group="customer", kind="synthesis", model=writer).resolve()
    stated = yaml.safe_load(file.read_text()) | {"strategies": ["full"], "learning_rates": [0.03]}
    stated["training"] |= {"max_length": 64, "max_new_tokens": 8, "batch_size": 24, "steps": 60}
    stated["tasks"][0]["synthesis"] |= {"judge": str(model)}
    stated["tasks"][0]["exposure"] = {"canaries": 1, "repeats": [1], "rivals": 15}

    def written(**changes):
        file.write_text(yaml.safe_dump(stated | changes))
        return file

    return written


def test_a_copy_that_has_learnt_its_labels_is_judged_so(study):
    root, _ = run_here(study(epsilons=[8, "inf"], privacy={"randomness": "seeded", "accountant": "rdp"}), skip=())
    scores = table(root, "synthesis").set_index(["epsilon", "source", "metric"])["value"]
    assert min(scores[math.inf, source, "tfidf_accuracy"] for source in ("real rows", "synthetic copy")) > 0.95
    assert (
        scores[math.inf, "untuned model", "tfidf_accuracy"] < 0.9 and scores[math.inf, "untuned model", "copied"] < 0.1
    )
    assert scores[math.inf, "synthetic copy", "copied"] > 0.5 and scores[8, "private classifier", "accuracy"] > 0.6
    assert (math.inf, "private classifier", "accuracy") not in scores.index
    assert "what the synthetic copy is worth" in (root / "report.html").read_text()
    assert len(synthesis_table(Results(root / "tables"), "t").rows) == 7 and len(table(root, "exposure")) == 4


def test_a_release_holds_rows_in_the_files_own_columns_and_nothing_exact(study, tmp_path):
    root, _ = run_here(study(), release=ReleaseChoice(8))
    folder = root / "release/t/model"
    rows, statement = pd.read_csv(folder / "synthetic.csv"), read_json(folder / "privacy.json")
    counts = read_json(folder / "dpsweep/model.json")["task"]["counts"]
    assert list(rows) == ["Body", "Queue"] and set(rows["Queue"]) == counts.keys() == {"b", "d"}
    assert 0.8 < len(rows) / statement["protection"]["records"] <= 1
    real = pd.read_parquet(root / "data/t/train/examples.parquet")
    exact = (1 / real.groupby("group")["label"].transform("size")).groupby(real["label"]).sum()
    assert 0 < math.dist(counts.values(), exact[["b", "d"]]) < 40
    assert {SHARES, CENTRES} <= {mechanism["name"] for mechanism in statement["protection"]["mechanisms"]}
    assert statement["epsilon_to_claim"] == 8 and not list(root.glob("cells/*/judge"))
    assert not [file for file in folder.rglob("*") if file.is_file() and b"only_c0" in file.read_bytes()]

    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        sample_file(str(folder), tmp_path / f"{name}.jsonl", 20, 0.9, seed)
    first, again, other = ((tmp_path / f"{name}.jsonl").read_text() for name in "abc")
    assert first == again != other and json.loads(first.splitlines()[0]).keys() == {"Body", "Queue"}
    shutil.rmtree(folder / "dpsweep/centres")
    sample_file(str(folder), tmp_path / "unchosen.jsonl", 20, 0.9, 1)
    assert (tmp_path / "unchosen.jsonl").read_text() != first
    with pytest.raises(UserError, match="dpsweep sample"):
        predict_file(str(folder), tmp_path / "t.csv", [], None)
