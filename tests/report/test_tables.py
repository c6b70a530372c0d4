import math
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dpsweep.errors import UserError
from dpsweep.report.answer import headline
from dpsweep.report.formats import read_csv, read_table, write_csv
from dpsweep.report.tables.write import write_tables
from report.made_up import write_study

AWKWARD = r"*a_b [1] 50% & $x^2$ #|<~\{--"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = write_study(
        tmp_path_factory.mktemp("tables"),
        strategies=("full", "head"),
        epsilons=(8, 0.5, math.inf),
        rates=(5e-4, 1e-5, 1e-3),
        seeds=(1, 2, 3),
        languages=("de", "no", "fr"),
        labels=("NA", "007", "=1+1", AWKWARD),
        corpora=("ted", "news"),
        diverged=(0.5,),
    )
    notes = [
        {"task": "pos", "model": "tiny", "strategy": "head", "epsilon": 8, "note": "Collapsed to one class."},
        {"task": "pos", "epsilon": 0.5, "note": "Diverged."},
        {"task": "pos", "note": f"Other data: {AWKWARD}"},
        {"task": "other", "note": "Not about this task."},
    ]
    write_csv(pd.DataFrame(notes), folder / "notes.csv")
    write_tables(folder)
    return folder


def rows(folder, name, query):
    return pd.read_csv(folder / f"{name}.csv", dtype={"run": str}).query(query)


def selected(folder, name, query):
    chosen = rows(folder, "runs", "selected")["run"]
    return rows(folder, name, query).loc[lambda frame: frame["run"].isin(chosen)]


def edit(path, change):
    frame = read_csv(path)
    change(frame)
    write_csv(frame, path)


def test_every_table_comes_in_three_formats_and_replaces_no_tidy_table(study):
    per_task = "accuracy macro_f1 loss settings class_distribution compression isoscore influence"
    wanted = {
        f"{name}-pos" for name in [*per_task.split(), "correlations", "fairness", "cost", "worst_off", "tradeoffs"]
    }
    assert {path.stem for path in study.glob("*.md")} == wanted | {"best_strategy", "epoch_time", "data_statistics"}
    for path in study.rglob("*.md"):
        assert path.with_suffix(".csv").is_file() and path.with_suffix(".tex").is_file()


def test_presentation_tables_are_read_with_numbers_as_numbers_and_names_as_text(study):
    for file in (path.with_suffix(".csv") for path in study.rglob("*.md")):
        ours, guessed = read_table(file), pd.read_csv(file)
        for name in guessed.select_dtypes("number").dropna(axis=1, how="all").columns.drop("label", errors="ignore"):
            assert ours[name.lstrip("'")].tolist() == pytest.approx(guessed[name].tolist(), nan_ok=True), (
                file.name,
                name,
            )
    assert read_table(study / "class_distribution-pos.csv")["label"].tolist() == sorted(("NA", "007", "=1+1", AWKWARD))


def test_scores_are_those_of_the_selected_runs_in_every_format(study):
    query = "strategy == 'full' and split == 'test' and language == 'no' and metric == 'accuracy'"
    values = selected(study, "scores", f"{query} and epsilon == 8")["value"]
    found = rows(study, "accuracy-pos", query).iloc[0]
    assert [found[f"epsilon=8 {name}"] for name in ("mean", "std", "n")] == pytest.approx(
        [values.mean(), values.std(), 3]
    )
    assert found["majority"] == 0.4
    text = f"{100 * values.mean():.1f} ± {100 * values.std():.1f}"
    assert text in (study / "accuracy-pos.md").read_text()
    assert text.replace("±", r"$\pm$") in (study / "accuracy-pos.tex").read_text()


def test_notes_mark_their_cells_and_no_others(study):
    table = pd.read_csv(study / "accuracy-pos.csv")
    assert (table["epsilon=8 note"].notna() == (table["strategy"] == "head")).all()
    assert (table["epsilon=0.5 note"] == "Diverged.").all() and "epsilon=inf note" not in table
    assert "†2 Collapsed" in (study / "accuracy-pos.md").read_text()
    for text in (headline(study), (study / "accuracy-pos.md").read_text()):
        assert "– †1" in text and "†1 Diverged." in text and "Other data" in text
        assert "Not about" not in text and "macro F1" in text and "n = 3" in text


def test_best_strategy_is_chosen_on_validation_and_tested_like_welch(study, tmp_path):
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)

    def favour_head(runs):
        runs.loc[(runs["strategy"] == "head") & (runs["epsilon"] == 8), "validation_score"] += 0.1

    edit(tmp_path / "runs.csv", favour_head)
    write_tables(tmp_path)
    scores = selected(
        study, "scores", "split == 'test' and language == 'mean' and metric == 'accuracy' and epsilon == 8"
    )
    head, full = (scores.loc[scores["strategy"] == name, "value"] for name in ("head", "full"))
    table = pd.read_csv(tmp_path / "best_strategy.csv")
    assert table["best"].tolist() == ["tiny, head", "tiny, full"]
    assert table["margin"][0] == pytest.approx(head.mean() - full.mean())
    assert table["p"][0] == pytest.approx(stats.ttest_ind(head, full, equal_var=False).pvalue)
    assert table["told apart"][0] == ("yes, second ahead" if table["p"][0] < 0.05 else "no")


def test_compression_weighs_corpora_alike_and_leaves_out_a_run_with_an_undefined_pair(tmp_path):
    write_study(tmp_path, epsilons=(1,), languages=("a", "b", "c"), corpora=("ted", "news"))
    frame = read_csv(tmp_path / "compression.csv").query("corpus == 'ted' or pair in ['a-b', 'all']").copy()
    frame.loc[frame.query("run.str.startswith('run0_') and metric == 'rsa'").index[0], "value"] = math.nan
    write_csv(frame, tmp_path / "compression.csv")
    write_tables(tmp_path)

    def mean(query):
        parts = (frame.query(f"{query} and corpus == '{corpus}'")["value"] for corpus in ("ted", "news"))
        return np.mean([part.mean() for part in parts])

    _, pretrained, tuned = pd.read_csv(tmp_path / "compression-pos.csv").to_dict("records")
    assert pretrained["CKA mean"] == pytest.approx(mean("metric == 'cka' and weights == 'pretrained'"))
    assert tuned["CKA mean"] == pytest.approx(mean("metric == 'cka' and weights == 'fine-tuned'"))
    assert (tuned["RSA mean"], tuned["RSA n"]) == pytest.approx(
        (mean("metric == 'rsa' and run.str.startswith('run1_')"), 1)
    )
    assert " (1)" in (tmp_path / "compression-pos.md").read_text()


def test_correlations_equal_pearsons(study):
    x = selected(study, "influence", "strategy == 'full' and metric == 'infu'")["value"]
    query = "strategy == 'full' and split == 'test' and language == 'mean' and metric == 'accuracy'"
    wanted = stats.pearsonr(x, selected(study, "scores", query)["value"])
    found = rows(study, "correlations-pos", "strategy == 'full' and of == 'InfU' and `with` == 'accuracy'")
    assert found[["r", "p", "n"]].to_numpy().tolist() == [pytest.approx([*wanted, 6])]


def test_settings_times_and_confusions(study):
    settings = rows(study, "settings-pos", "strategy == 'full'")
    assert settings["selected rate (seeds)"].fillna("").tolist() == ["", "5e-4 (3)", "5e-4 (3)"]
    assert settings["diverged"].tolist() == [9, 0, 0]
    private, plain = selected(study, "runs", "strategy == 'head'").groupby("epsilon")["seconds_per_epoch"].mean()
    assert rows(study, "epoch_time", "strategy == 'head'")["ratio"].item() == pytest.approx(private / plain)

    matrix = read_csv(study / "classes/confusion-pos+tiny+full+8.csv").set_index("gold / predicted").astype(float)
    counts = read_csv(study / "confusion.csv").query(
        "strategy == 'full' and epsilon == 8 and learning_rate == 5e-4 and split == 'test'"
    )
    wanted = counts.query("gold == 'NA' and predicted == '007'")["count"].sum() / 3
    assert matrix.loc["NA", "007"] == pytest.approx(wanted)
    assert matrix.sum(axis=1).tolist() == pytest.approx([50] * 4)


def test_rare_classes_of_a_large_confusion_matrix_are_pooled(tmp_path):
    write_tables(write_study(tmp_path, epsilons=(1,), labels=[f"c{i}" for i in range(40)]))
    matrix = pd.read_csv(tmp_path / "classes/confusion-pos+tiny+full+1.csv", index_col=0)
    assert matrix.index[-1] == "(11 others)" and matrix.to_numpy().sum() == 40 * 50
    counts = read_csv(tmp_path / "confusion.csv").query("split == 'test'")
    diagonal = sum(matrix.loc[label, label] for label in matrix.index)
    assert diagonal == counts.query("gold == predicted")["count"].sum() / 2
    assert matrix.loc["(11 others)", "(wrong in pool)"] > 0


def test_markdown_keeps_text_as_text(study):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable("table")
    tokens = parser.parse((study / "class_distribution-pos.md").read_text())
    cells = ["".join(part.content for part in token.children) for token in tokens if token.type == "inline"]
    assert AWKWARD in cells


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["", r"\usepackage{booktabs}"], ids=["plain", "booktabs"])
def test_latex_compiles_with_booktabs_and_without_packages(study, tmp_path, packages):
    inputs = (rf"\begin{{table}}\input{{{path.as_posix()}}}\end{{table}}\clearpage" for path in study.rglob("*.tex"))
    (tmp_path / "all.tex").write_text(
        "\n".join([r"\documentclass{article}", packages, r"\begin{document}", *inputs, r"\end{document}"])
    )
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]


def test_one_seed_one_budget_no_language_and_no_test_split(tmp_path):
    options = {"epsilons": (1,), "seeds": (1,), "languages": ("und",), "splits": ("validation",)}
    write_tables(write_study(tmp_path, tasks=("../a b",), strategies=("full", "head"), **options))
    assert pd.read_csv(tmp_path / "best_strategy.csv")["told apart"].tolist() == ["too few runs"]
    table = headline(tmp_path).split("\n\n")[1]
    assert "validation score" in table and "n = 1" in table
    assert not any(word in table for word in ("±", "nan", "und"))
    assert len(list(tmp_path.glob("accuracy-a-b-*"))) == 3


def test_a_study_in_which_every_run_diverged(tmp_path):
    write_tables(write_study(tmp_path, diverged=(1, math.inf)))
    assert pd.read_csv(tmp_path / "settings-pos.csv")["diverged"].tolist() == [2, 2]
    assert headline(tmp_path).count("–") == 2 and "There is no score to show." in headline(tmp_path)


def test_a_folder_without_results_is_named(tmp_path):
    with pytest.raises(UserError, match=r"has no runs\.csv"):
        write_tables(tmp_path)


def test_tables_need_no_plotting_library():
    code = "import sys, dpsweep.report.tables.write, dpsweep.report.answer; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
