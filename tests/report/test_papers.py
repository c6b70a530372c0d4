"""Each claim's rule can give all three verdicts, and published figures stay apart from ours."""

import math
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dpsweep.files import write_json
from dpsweep.planning.graph import Graph
from dpsweep.report.formats import write_csv
from dpsweep.report.papers import rust2023
from dpsweep.report.papers.tables import PAPERS, claims_table, published_tables
from dpsweep.report.results import Results, summarise
from dpsweep.study.load import find_study, load_study
from report.made_up import edit, write_study

EPSILONS = [1, 8, math.inf]
CLAIMS = {claim.name: claim for paper in PAPERS.values() for claim in paper.claims}
# By budget, where a study does not say otherwise. Validation is test accuracy plus the gap.
FLAT = {"accuracy": [0.7] * 3, "gap": [0.0] * 3, "macro_f1": [0.5] * 3, "rare": [0.3] * 3, "common": [0.8] * 3}
FLAT |= {"retrieval": [0.5, 0.6, 0.7], "infu": [0.5] * 3, "rsa": [0.6] * 3, "prefix": [0.5] * 3}
FLAT |= {"rare_predicted": [0.9] * 3}
# What makes each claim true, what makes it false, and the effect in the first case.
CASES = {
    "Accuracy falls with privacy": ({"accuracy": [0.5, 0.6, 0.8]}, {}, 0.3),
    "Compression is U-shaped in ε": ({"retrieval": [0.6, 0.4, 0.7]}, {}, 0.2),
    "InfU rises with retrieval": ({"infu": [0.1, 0.5, 0.9]}, {"infu": [0.9, 0.5, 0.1]}, 1.0),
    "Privacy narrows the validation-test gap": ({"gap": [-0.05, 0.1, 0.2]}, {"gap": [-0.2, 0, 0.1]}, 0.15),
    "RSA collapses under strong privacy": ({"rsa": [0.2, 0.7, 0.6]}, {"rsa": [0.8, 0.7, 0.6]}, 0.4),
    "InfU dips at middling accuracy": (
        {"accuracy": [0.6, 0.5, 0.8], "infu": [0.3, 0.9, 0.8]},
        {"accuracy": [0.6, 0.5, 0.8], "infu": [0.9, 0.3, 0.8]},
        0.5,
    ),
    "NER errs in prefix without privacy, and in type with it": ({"prefix": [0.2, 0.5, 0.7]}, {}, 0.5),
    "No strategy wins everywhere": ({"rival": [0.4, 0.7, 0.5]}, {"rival": [0.4, 0.4, 0.9]}, 0.1),
    "Private runs collapse to one class": ({"rare_predicted": [0.01, 0.5, 1]}, {"rare_predicted": [0.2, 0, 0]}, 0.04),
    "Rare classes suffer most": (
        {"rare": [0.1, 0.3, 0.5], "common": [0.7, 0.8, 0.8]},
        {"common": [0.5, 0.6, 0.8]},
        0.3,
    ),
    "Accuracy hides it": (
        {"macro_f1": [0.2, 0.4, 0.6], "accuracy": [0.7, 0.7, 0.8]},
        {"accuracy": [0.4, 0.6, 0.8]},
        0.3,
    ),
}


def results_with(folder, levels, seeds=3, noise=0.001, train_counts=(20, 900)):
    levels, random = FLAT | levels, np.random.default_rng(1)
    # The noise sums to zero over seeds, so that it widens the intervals and moves no mean.
    drawn = {name: random.normal(0, noise, (len(EPSILONS), seeds)) for name in levels}
    drawn = {name: values - values.mean(1, keepdims=True) for name, values in drawn.items()}
    tables = {name: [] for name in ("runs", "scores", "classes", "compression", "influence", "confusion")}
    strategies = {"full": "macro_f1"} | ({"head": "rival"} if "rival" in levels else {})
    for strategy, (place, epsilon), seed in product(strategies, enumerate(EPSILONS), range(seeds)):
        keys = {"run": f"{strategy}-{epsilon}-{seed}", "task": "t", "model": "m", "strategy": strategy}
        keys["epsilon"] = epsilon
        at = {name: values[place] + drawn[name][place, seed] for name, values in levels.items()}
        outcome = {"status": "done", "selected": True, "metric": "accuracy", "validation_score": at["accuracy"]}
        tables["runs"].append(keys | outcome | {"steps": 30, "records": 920})
        scores = [("test", "accuracy", at["accuracy"]), ("validation", "accuracy", at["accuracy"] + at["gap"])]
        scores.append(("test", "entity_f1", 0.5))
        counts = {"B-PER": at["prefix"], "I-LOC": 1 - at["prefix"], "I-PER": 9, "O": 0.1 + place}
        for predicted, count in counts.items():
            confused = {"split": "test", "gold": "I-PER", "predicted": predicted, "count": 1e4 * count}
            tables["confusion"].append(keys | confused)
        for split, metric, value in [*scores, ("test", "macro_f1", at[strategies[strategy]])]:
            tables["scores"].append(keys | {"split": split, "language": "mean", "metric": metric, "value": value})
        rare = round(1000 * at["rare_predicted"])
        for name, support, predictions in (("rare", 1000, rare), ("common", 20000, 21000 - rare)):
            counts = {"support": support, "predictions": predictions}
            tables["classes"].append(keys | {"split": "test", "label": name, "f1": at[name]} | counts)
        where = {"weights": "fine-tuned", "corpus": "c", "layer": 8}
        tables["compression"].append(keys | where | {"metric": "precision_at_10", "value": at["retrieval"]})
        tables["compression"].append(keys | where | {"metric": "rsa", "value": at["rsa"]})
        tables["influence"].append(keys | {"metric": "infu", "value": at["infu"]})
    tables["labels"] = [
        {"task": "t", "split": split, "label": label, "count": count}
        for split, (label, count) in product(("train", "test"), zip(("rare", "common"), train_counts, strict=True))
    ]
    frames = {name: pd.DataFrame(rows) for name, rows in tables.items()}
    for name, frame in (frames | {"summary": summarise(frames["runs"], frames["scores"])}).items():
        write_csv(frame, folder / f"{name}.csv")
    return Results(folder)


def check(name, results):
    (finding,) = CLAIMS[name].findings(results)
    return CLAIMS[name].verdict(finding), finding.effect


@pytest.mark.parametrize("name", CLAIMS)
def test_each_rule_gives_all_three_verdicts(tmp_path, name):
    true, false, effect = CASES[name]
    verdict, found = check(name, results_with(tmp_path, true))
    assert (verdict, found.value) == ("holds", pytest.approx(effect, abs=0.005))
    assert check(name, results_with(tmp_path, false))[0] == "does not hold"
    verdict, found = check(name, results_with(tmp_path, true, seeds=1))
    assert (verdict, found.value) == ("too few runs", pytest.approx(effect, abs=0.005))
    assert check(name, results_with(tmp_path, true, noise=2.0))[0] == "too few runs"


def test_the_u_shapes_interval_allows_for_every_inner_budget(tmp_path):
    results = Results(write_study(tmp_path, epsilons=(1, 3, 8, math.inf), seeds=(1, 2, 3), corpora=("ted",)))
    runs = results.compression.query("metric == 'precision_at_10'").groupby(["epsilon", "run"])["value"].mean()
    lows = [
        [
            stats.ttest_ind(runs[end], runs[inner], equal_var=False).confidence_interval(0.975).low
            for end in (1, math.inf)
        ]
        for inner in (3, 8)
    ]
    assert check("Compression is U-shaped in ε", results)[1].low == pytest.approx(max(map(min, lows)))


def test_the_interval_of_a_collapse_is_students(tmp_path):
    results = results_with(tmp_path, {"rare_predicted": [0.3, 1, 1]}, noise=0.05)
    shares = results.classes.query("epsilon == 1 and label == 'rare'")["predictions"] / 1000
    effect = check("Private runs collapse to one class", results)[1]
    assert effect[1:] == pytest.approx(stats.ttest_1samp(0.05 - shares, 0).confidence_interval())


def test_a_claim_that_the_study_cannot_test_has_no_row_and_says_what_it_needs(tmp_path):
    write_json(tmp_path / "study.json", {"paper": "senge2022"})
    results_with(tmp_path, {}, train_counts=(500, 600))
    edit(tmp_path, "summary", lambda rows: rows.query("metric != 'entity_f1'"))
    table = claims_table(Results(tmp_path))
    assert table.numbers()["verdict"].tolist() == ["does not hold"]
    assert "since it needs two strategies" in table.text() and "at least 3 times its rarest" in table.text()


def described(name):
    """What a shipped study tells the tables about itself."""
    settings = Graph(*load_study(find_study(name))).jobs["tables"].settings
    return settings["study"] | {"pairings": list(settings["pairings"].values())}


def test_published_figures_have_rows_and_columns_of_their_own_and_differences_are_named(tmp_path):
    write_study(tmp_path, models=("bert-base-multilingual-cased",), epsilons=(0.5, 1, math.inf), languages=("de",))
    write_json(tmp_path / "study.json", described("rust2023-mbert"))
    (table,) = published_tables(Results(tmp_path))
    rows = table.numbers().query("split == 'test' and language == 'de'").set_index("source")
    ours = Results(tmp_path).summary.query("split == 'test' and language == 'de' and metric == 'accuracy'")
    assert rows.loc["this study", "epsilon=1 mean"] == pytest.approx(ours.query("epsilon == 1")["mean"].item())
    assert rows.loc["published, XLM-R base", ["epsilon=1 published", "epsilon=inf published"]].tolist() == [
        0.751,
        0.912,
    ]
    assert rows["epsilon=1 mean"].notna().tolist() == rows["epsilon=1 published"].isna().tolist() == [True, False]
    assert "checkpoint bert-base-multilingual-cased (paper: xlm-roberta-base)" in table.text()
    assert not re.search("batch size|delta|length|seeds|selection", table.notes[1])


def test_a_published_mean_stands_only_beside_a_mean_over_the_same_languages(tmp_path):
    write_study(tmp_path, models=("xlm-roberta-base",), languages=("ar", "de", "es", "hi", "id", "ko", "ru"))
    edit(tmp_path, "scores", lambda rows: rows.query("split != 'test' or language != 'ar'"))
    write_json(tmp_path / "study.json", described("rust2023"))
    (table,) = published_tables(Results(tmp_path))
    means = table.numbers().query("language == 'mean'")
    assert means["split"].tolist() == ["validation"] * 2
    assert means["epsilon=1 published"].iloc[1] == 0.719


def test_the_gap_is_taken_in_the_languages_that_both_splits_have(tmp_path):
    write_study(tmp_path, languages=("de", "ko"), seeds=(1, 2, 3))
    edit(tmp_path, "scores", lambda rows: rows.query("split != 'test' or language != 'ko'"))
    results = Results(tmp_path)
    german = results.scores.query("language == 'de' and metric == 'accuracy'").groupby(["split", "epsilon"])["value"]
    gaps = (german.mean()["validation"] - german.mean()["test"]).abs()
    assert check("Privacy narrows the validation-test gap", results)[1].value == pytest.approx(gaps[math.inf] - gaps[1])


def test_the_shipped_senge_study_has_the_papers_settings_and_only_bert_is_compared(tmp_path):
    study = described("senge2022")
    options = {"models": ("BERT", "XtremeDistil"), "strategies": ("last2",), "languages": ("en",), "seeds": (1,)}
    write_study(tmp_path, tasks=("gum", "wikiann"), **options)
    write_json(tmp_path / "study.json", study)
    gum, wikiann = published_tables(Results(tmp_path))
    assert gum.numbers()["model"].tolist() == ["BERT"] * 2
    assert [table.numbers()["epsilon=2 published"][1] for table in (gum, wikiann)] == [0.56, 0.69]
    assert "differs" not in gum.text() + wikiann.text()


def test_the_published_means_are_those_of_the_published_languages():
    for by_language in rust2023.ACCURACY.values():
        *languages, mean = (np.array(" ".join(splits).split(), dtype=float) for splits in by_language.values())
        assert np.mean(languages, axis=0) == pytest.approx(mean, abs=0.11)
