"""One epsilon for a model and its test scores."""

import math
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.metrics import f1_score

from dpsweep.analysis.noisy_scores import with_noise
from dpsweep.cli.privacy import show_releases
from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.metrics.bootstrap import Tally
from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.preflight import Preflight
from dpsweep.privacy.ledger import Entry, Scored, read_entries, total
from dpsweep.privacy.plan import Mechanism
from dpsweep.privacy.scores import Estimate, bounded_sums
from dpsweep.randomness import Randomness
from dpsweep.study.load import load_study
from support.notes import MARKER, private_study, write_notes
from support.studies import pending, run_here

WITHOUT_REPORT = ("reference", "untrained", "score", "tabulate", "plot", "report")


def gaussian_epsilon(mu, delta=1e-5):
    def excess(epsilon):
        return (
            stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu) - delta
        )

    return optimize.brentq(excess, 0, 100)


def release_study(folder, model, task=None, **settings):
    write_notes(folder / "all.csv", range(200))
    task = {"data": {"file": "all.csv", "split": {"test": 0.4}}, "release": True} | (task or {})
    settings = {"epsilons": [3], "privacy": {"total_epsilon": 3}} | settings
    return private_study(folder, model, task=task, **settings)


def preflight(study):
    (checks := Preflight(Graph(*load_study(study)), pending(study), rehearse=True)).run()
    return checks


def test_one_run_ends_with_a_model_noisy_scores_and_one_epsilon(tmp_path, model, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    study = release_study(tmp_path, model)
    (planned,) = preflight(study).totals
    root, _ = run_here(study, WITHOUT_REPORT)
    folder = root / "release/notes/model"
    statement = read_json(folder / "privacy.json")
    scores = statement["scores"]
    assert 2.99 < statement["epsilon"] == statement["all_runs"]["epsilon"] <= 3
    assert [planned] == read_json(root / "privacy/statement.json")["totals"] and "epsilon 3 at" in planned
    assert 2.98 < gaussian_epsilon(math.sqrt(2) / scores["noise_deviation"]) <= scores["epsilon"] <= 3

    (predictions,) = map(pd.read_parquet, root.glob("runs/*/evaluate/predictions.parquet"))
    test = pd.read_parquet(root / "data/notes/test/examples.parquet")
    right = (predictions["prediction"] == test["label"]).groupby(test["group"]).mean()
    (entry,) = (each for each in read_entries(tmp_path / "ledger") if each.scores)
    noise = np.ravel(entry.scores.sums["accuracy"]) - [right.sum(), (1 - right).sum()]
    assert 0 < np.abs(noise).max() < 6 * scores["noise_deviation"]
    assert scores["metrics"]["accuracy"]["value"] == pytest.approx(right.mean(), abs=0.15)

    everything = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert not [secret for secret in (MARKER, entry.id, *entry.marks, str(tmp_path)) if secret.encode() in everything]
    show_releases(root, ["release/notes"])
    for text in (capsys.readouterr().out, (folder / "README.md").read_text()):
        assert "(3, 1e-05)-differentially private, for every person" in text and "only private run known" in text
        assert "The people in the validation and test data" not in text

    for made_again in (*root.glob("runs/*/noisy_scores"), root / "release"):
        shutil.rmtree(made_again)
    preflight(study)
    run_here(study, WITHOUT_REPORT)
    assert read_json(folder / "privacy.json") == statement and len(read_entries(tmp_path / "ledger")) == 2
    with pytest.raises(UserError, match="total_epsilon is 3"):
        preflight(release_study(tmp_path, model, name="again"))


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ({}, {"seeds": [1, 2]}, "one run, not 2"),
        ({}, {"epsilons": ["inf"]}, "finite epsilon"),
        ({}, {"privacy": {"randomness": "seeded"}}, "seeded noise protects nothing"),
        ({}, {"training": {"keep": "best"}}, "keep: last"),
        ({"limit": {"train": 50}}, {}, "with 'limit'"),
        ({"models": ["a/b", "a/c"]}, {}, "one of the 2 models"),
        ({"data": {"train": "all.csv", "validation": "dev.csv"}}, {}, "no test data"),
        ({"data": {"train": "all.csv", "validation": "dev.csv", "test": "dev.csv"}}, {}, "in both"),
    ],
)
def test_what_would_void_the_one_epsilon_is_refused(tmp_path, model, task, settings, message):
    with pytest.raises(UserError, match=rf"study.yaml:\d+: tasks\[0\].release: .*{message}"):
        preflight(release_study(tmp_path, model, task, **settings))


def test_disjoint_people_cost_the_maximum_and_all_others_the_sum():
    def entry(rows, noise, apart_from=None):
        scores = apart_from and Scored(run="", apart_from=apart_from)
        names = {"id": "a", "study": "", "run": "", "unit": "example", "marks": [rows]}
        return Entry(**names, mechanism=Mechanism(1, noise, 1), rows=rows, scores=scores)

    def epsilon(*entries):
        return pytest.approx(total(list(entries), 1e-5).epsilon, rel=0.005)

    run, scores = entry("train", 2), entry("test", 1, apart_from="train")
    assert epsilon(run, scores) == gaussian_epsilon(1)
    assert epsilon(run, run, entry("test", 4, apart_from="train")) == gaussian_epsilon(math.hypot(0.5, 0.5))
    assert epsilon(run, scores, scores) == gaussian_epsilon(math.hypot(1, 1))
    assert epsilon(run, scores, entry("another division", 2)) == gaussian_epsilon(math.hypot(1, 0.5))


def test_a_person_moves_the_sums_of_a_score_by_at_most_one():
    random = np.random.default_rng(0)
    owners = np.sort(np.minimum(random.integers(12, size=200), 8))
    gold, predicted = random.integers(3, size=(2, 200))

    def sums(rows):
        macro = Tally.macro_f1(np.arange(rows.sum()), gold[rows], predicted[rows], 3)
        tallies = (macro, Tally.ratio(7 * (gold == predicted)[rows], np.full(rows.sum(), 7)))
        return [bounded_sums(tally, owners[rows]) for tally in tallies]

    for person in range(9):
        for everyone, others in zip(sums(owners >= 0), sums(owners != person), strict=True):
            assert np.abs(everyone - others).sum() == pytest.approx(1)


def test_the_noise_on_the_sums_has_its_deviation_and_differs_between_scores():
    noisy = with_noise({"a": np.ones((2, 5000)), "b": np.ones((2, 5000))}, 3.0, Randomness.secret())
    first, second = (np.ravel(each) - 1 for each in noisy.values())
    assert [first.std(), second.std()] == pytest.approx([3, 3], rel=0.05)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


@pytest.mark.parametrize(("people", "classes"), [(1300, 77), (300, 3), (20, 5)])
def test_the_interval_holds_the_exact_macro_f1(people, classes):
    random = np.random.default_rng(0)
    gold = random.integers(classes, size=people)
    predicted = np.where(random.random(people) < 0.75, gold, random.integers(classes, size=people))
    exact = f1_score(gold, predicted, average="macro")
    sums = bounded_sums(Tally.macro_f1(np.arange(people), gold, predicted, classes), np.arange(people))
    assert Estimate.of(sums, 1e-9).value == round(exact, 3)
    estimates = [Estimate.of(sums + random.normal(0, 2, sums.shape), 2) for _ in range(1000)]
    assert np.mean([each.low <= exact <= each.high for each in estimates]) > 0.93
    assert all(("small" in each.words("macro_f1")) == bool(each.left_out) for each in estimates)
    values = [each.value for each in estimates if each.value is not None]
    assert np.mean(values) == pytest.approx(exact, abs=0.015) if people > 20 else len(values) < 10
