"""What is kept under results/measured, and the figures that the manual takes from it."""

import re
import runpy

import pandas as pd
import pytest
from scipy.stats import ttest_ind

from dpsweep.errors import UserError
from dpsweep.pipeline.graph import Graph
from dpsweep.report.formats import read_csv
from dpsweep.study.automatic import adam_rate
from dpsweep.study.load import load_study, workflow_root
from support.studies import run_here, write_study

ROOT = workflow_root()
MEASURED = ROOT / "results/measured"
PUD = [MEASURED / "pud", MEASURED / "pud-seed3"]
PAGE = (ROOT / "docs/reproduction.md").read_text()
DEFAULTS = (ROOT / "docs/defaults.md").read_text()
publish = runpy.run_path(str(ROOT / "benchmarks/publish.py"))["publish"]
pooled_claims = runpy.run_path(str(ROOT / "benchmarks/pooled_claims.py"))["pooled_claims"]
NER_CLAIM = "NER errs in prefix without privacy, and in type with it"


def test_only_a_finished_public_study_is_published_and_without_its_text(tmp_path, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = write_study(tmp_path, model, strategies=["head"], influence={"tuples": 0, "test_examples": 2})
    graph = Graph(*load_study(study))
    with pytest.raises(UserError, match="not up to date"):
        publish(graph, tmp_path / "measured")
    root, _ = run_here(study, skip=())
    folder = publish(graph, tmp_path / "measured")
    assert read_csv(folder / "jobs.csv")["folder"].tolist() == list(graph.jobs)
    assert (folder / "figures/score-pos.png").read_bytes() == (root / "figures/score-pos.png").read_bytes()
    assert [file.name for file in folder.glob("tables/*provenance.json")] == ["provenance.json"]
    quoted = read_csv(root / "tables/influential_examples.csv")["train_text"][0].encode()
    assert not any(quoted in file.read_bytes() for file in folder.rglob("*.*"))
    with pytest.raises(UserError, match="dpsweep share"):
        publish(Graph(*load_study(write_study(tmp_path, model, privacy={"randomness": "secret"}))), tmp_path)


def test_what_is_published_is_small_and_names_no_machine():
    files = [file for file in MEASURED.rglob("*") if file.is_file()]
    assert 0 < sum(file.stat().st_size for file in files) < 1e7
    assert {file.suffix for file in files} <= {".csv", ".md", ".json", ".png"}
    absolute_path = re.compile(r"""(^|[\s"',])/\w+/""")
    assert [file for file in files if file.suffix != ".png" and absolute_path.search(file.read_text())] == []


def kept(study, table):
    folders = PUD if study == "pud" else [MEASURED / study]
    return pd.concat((pd.read_csv(folder / f"tables/{table}.csv") for folder in folders), ignore_index=True)


def of_selected_runs(study, table):
    rows = kept(study, table)
    return rows[rows["run"].isin(kept(study, "runs").query("selected")["run"])]


def claim_row(claim):
    """The cells of the manual's table of claims: ours, the verdict and the study."""
    return (
        next(line for line in PAGE.splitlines() if line.startswith(f"| {claim} |")).replace("**", "").split(" | ")[2:]
    )


def spreads(study, table, digits, scale=1, **where):
    """'mean ± sd' over seeds of each selected run's mean in a tidy table, at each budget in rising order."""
    rows = of_selected_runs(study, table)
    runs = rows[(rows[list(where)] == pd.Series(where)).all(axis=1)].groupby(["epsilon", "seed"])
    assert len(runs) and (runs["run"].nunique() == 1).all()
    budgets = runs["value"].mean().mul(scale).groupby("epsilon")
    return [f"{seeds.mean():.{digits}f} ± {seeds.std():.{digits}f}" for _, seeds in budgets]


@pytest.mark.parametrize("study", ["senge2022-cpu", "senge2022-tuned"])
@pytest.mark.parametrize("data", ["EWT", "GUM", "WikiANN"])
def test_the_manual_gives_the_f1_that_was_measured(study, data):
    cells = spreads(study, "scores", 3, task=data.lower(), split="test", language="en", metric="macro_f1")
    assert f"| {data} | `{study}` | {' | '.join(cells)} |" in PAGE.replace("**", "")


@pytest.mark.parametrize(("batch", "model"), [("32", "batch32"), ("Large", "large-batch")])
@pytest.mark.parametrize("data", ["GUM", "WikiANN", "SNLI"])
def test_the_manual_gives_what_each_strategy_scored(data, batch, model):
    where = {"task": data.lower(), "model": model, "split": "test", "language": "en", "metric": "macro_f1"}
    cells = [
        spreads("senge2022-strategies", "scores", 1, scale=100, strategy=strategy, **where)[0]
        for strategy in ("head", "lstm-head", "last2", "encoder")
    ]
    assert f"| {data} | {batch} | {' | '.join(cells)} |" in PAGE


@pytest.mark.parametrize(
    ("row", "study", "claim"),
    [
        ("Senge et al.: no strategy wins everywhere", "two-strategies", "No strategy wins everywhere"),
        ("Private runs collapse to one class", "senge2022-strategies", "Private runs collapse to one class"),
        (NER_CLAIM, "ner-errors", NER_CLAIM),
    ],
)
def test_the_manual_gives_the_verdict_that_the_study_reached(row, study, claim):
    found = kept(study, "claims").query("claim == @claim and task != 'snli'")
    (verdict,) = set(found["verdict"])
    _, stated, source = claim_row(row)
    assert stated.lower().startswith(verdict) and source == f"`{study}` |"


@pytest.mark.parametrize(("name", "metric"), [("Macro F1", "macro_f1"), ("Accuracy", "accuracy")])
@pytest.mark.parametrize("data", ["GUM", "SNLI"])
def test_the_manual_gives_what_the_two_leading_strategies_scored(data, name, metric):
    where = {"task": data.lower(), "split": "test", "language": "en", "metric": metric}
    (head,), (encoder,) = (
        spreads("two-strategies", "scores", 1, scale=100, strategy=strategy, **where)
        for strategy in ("head", "encoder")
    )
    assert f"| {data} | {name} | {head} | {encoder} |" in PAGE


def test_the_manual_gives_welchs_interval_for_each_strategys_lead():
    scores = of_selected_runs("two-strategies", "scores")
    rows = scores.query("split == 'test' and language == 'en' and metric == 'macro_f1'")
    f1 = 100 * rows.pivot(index="seed", columns=["task", "strategy"], values="value")
    for task, leader, rival in [("snli", "encoder", "head"), ("gum", "head", "encoder")]:
        first, second = f1[task, leader], f1[task, rival]
        low, high = ttest_ind(first, second, equal_var=False).confidence_interval(1 - 0.05 / 2)  # two comparisons
        ours = claim_row("Senge et al.: no strategy wins everywhere")[0].replace("\N{MINUS SIGN}", "-")
        assert f"{first.mean() - second.mean():.1f} ({low:.1f} to {high:.1f})" in ours.replace(" points of F1", "")


def test_the_manual_gives_the_verdicts_on_three_seeds_of_pud():
    found = pooled_claims(PUD).numbers()
    assert len(found) == 6
    for claim, verdict in zip(found["claim"], found["verdict"], strict=True):
        row = "Rust and Søgaard: accuracy falls with privacy" if claim.startswith("Accuracy") else claim
        assert claim_row(row)[1].lower().startswith(verdict)


def test_the_manual_gives_the_share_of_errors_of_prefix():
    errors = kept("ner-errors", "confusion").query("split == 'test' and gold != predicted")
    errors = errors[(errors["gold"] != "O") & (errors["predicted"] != "O")]
    of_prefix = errors[errors["gold"].str[2:] == errors["predicted"].str[2:]]
    prefix, every = (rows.groupby(["epsilon", "seed"])["count"].sum() for rows in (of_prefix, errors))
    private, plain = (prefix / every).groupby("epsilon").mean()
    assert (
        f"{plain:.0%} of the errors between entity tags without privacy, and {private:.0%} at"
        in claim_row(NER_CLAIM)[0]
    )
    assert plain - private == pytest.approx(kept("ner-errors", "claims").set_index("claim").loc[NER_CLAIM, "effect"])


def test_the_manual_gives_what_their_dropout_changes():
    private, plain = spreads("senge2022-dropout", "scores", 3, split="test", language="en", metric="macro_f1")
    assert f"| EWT | `senge2022-dropout` | {private} | | | {plain} |" in PAGE


@pytest.mark.parametrize(
    ("name", "table", "digits", "where"),
    [
        ("Validation accuracy", "scores", 3, {"split": "validation", "language": "mean", "metric": "accuracy"}),
        ("Test accuracy", "scores", 3, {"split": "test", "language": "mean", "metric": "accuracy"}),
        ("Variance of the test loss", "fairness", 3, {"split": "test", "measure": "loss_variance"}),
        ("Worst test loss", "fairness", 2, {"split": "test", "measure": "worst_loss"}),
        ("Retrieval at 10", "compression", 3, {"weights": "fine-tuned", "metric": "precision_at_10"}),
        ("CKA", "compression", 3, {"weights": "fine-tuned", "metric": "cka"}),
        ("RSA", "compression", 3, {"weights": "fine-tuned", "metric": "rsa"}),
        ("IsoScore", "compression", 3, {"weights": "fine-tuned", "metric": "isoscore"}),
        ("InfU", "influence", 5, {"metric": "infu"}),
        ("InfU on cosines", "influence", 3, {"metric": "infu_cosine"}),
    ],
)
def test_the_manual_gives_what_pud_measured(name, table, digits, where):
    cells = spreads("pud", table, digits, **where)
    assert len(cells) == 3 and f"| {name} | {' | '.join(cells)} |" in PAGE


@pytest.mark.parametrize(
    ("name", "table", "where"),
    [
        ("Validation accuracy", "scores", {"split": "validation", "language": "mean", "metric": "accuracy"}),
        ("Test accuracy", "scores", {"split": "test", "language": "mean", "metric": "accuracy"}),
        ("Variance of the test loss", "fairness", {"split": "test", "measure": "loss_variance"}),
        ("Retrieval at 10, layer 0", "compression", {"metric": "precision_at_10", "layer": 0}),
        ("Retrieval at 10, layer 8", "compression", {"metric": "precision_at_10", "layer": 8}),
        ("CKA, layer 8", "compression", {"metric": "cka", "layer": 8}),
        ("IsoScore, layer 8", "compression", {"metric": "isoscore", "layer": 8}),
    ],
)
def test_the_manual_gives_what_alignment_changes(name, table, where):
    (plain,), (aligned,) = (spreads("pud-aligned", table, 3, task=task, **where) for task in ("pos", "pos-aligned"))
    before = ""
    if table == "compression":
        rows = kept("pud-aligned", "compression")
        rows = rows.query("weights == 'pretrained' and metric == @where['metric'] and layer == @where['layer']")
        before = f"{rows['value'].mean():.3f} "
    assert f"| {name} | {before}| {plain} | {aligned} |" in PAGE


def test_the_manual_gives_the_partial_curve_of_the_real_sized_run():
    rows = pd.read_csv(MEASURED / "rust2023-cell-partial/curve.csv").query("metric == 'accuracy'")
    curve = 100 * rows.pivot(index="step", columns="language", values="value")
    for step, scores in curve[["ar", "de", "es", "hi", "id", "ko", "ru", "mean"]].iterrows():
        assert f"| Ours, step {step} | {' | '.join(f'{score:.1f}' for score in scores)} |" in PAGE
    assert f"| {curve['mean'].iloc[-1]:.1f}% at step {curve.index[-1]} of 730" in PAGE


@pytest.mark.parametrize("model", ["multilingual", "English"])
@pytest.mark.parametrize("recipe", ["pooler", "mean", "centred", "named"])
def test_the_manual_gives_what_each_recipe_scored(recipe, model):
    where = {"task": recipe, "model": model, "split": "test", "language": "en", "metric": "accuracy"}
    cells = spreads("banking77-recipes", "scores", 1, scale=100, **where)
    assert f"| {model} | {' | '.join(cells)} |" in DEFAULTS.replace("**", "")


@pytest.mark.parametrize("strategy", ["last2", "lora", "full"])
def test_the_automatic_rates_are_those_that_validation_chose(strategy):
    runs = kept("strategy-rates", "runs").query("selected and strategy == @strategy")
    private, plain = runs.sort_values("epsilon").itertuples()
    assert private.learning_rate == adam_rate(strategy, private.steps, private=True)
    assert plain.learning_rate == adam_rate(strategy, plain.steps, private=False)
    assert re.search(rf"`{strategy}` \| {private.validation_score:.3f} .* {plain.validation_score:.3f} \|", DEFAULTS)


@pytest.mark.parametrize("layer", [0, 8])
def test_the_manual_gives_the_compression_of_tatoeba(layer):
    rows = kept("tatoeba", "compression").query("weights == 'pretrained' and layer == @layer")
    means = rows.groupby("metric")["value"].mean()
    cells = [f"{means[metric]:.3f}" for metric in ("precision_at_1", "precision_at_10", "cka", "rsa")]
    assert f"| {layer} | {' | '.join(cells)} | **{means['isoscore']:.4f}** |" in PAGE


def test_the_manual_gives_what_e2e_measured():
    page = (ROOT / "docs/models.md").read_text()
    scores = kept("e2e", "scores").query("split == 'test' and language == 'en'")
    scores = scores.pivot(index="metric", columns="epsilon", values="value")
    bits = kept("e2e", "exposure").pivot_table("value", "repeats", "epsilon")
    rows = [(100 * scores.loc[metric], 1) for metric in ("bleu", "rouge_l")] + [(scores.loc["perplexity"], 2)]
    for values, digits in rows + [(bits.loc[repeats], 1) for repeats in (0, 1, 8, 32)]:
        assert f"| {' | '.join(f'{value:.{digits}f}' for value in values)} |" in page
