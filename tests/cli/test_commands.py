import importlib.metadata
import json
import re
import shutil
import sys
from types import SimpleNamespace

import pytest
import transformers

from dpsweep.cli.main import main
from support.notes import private_study
from support.studies import POS, dpsweep, run_here, write_study

MECHANISM = "privacy --examples 100000 --batch-size 1000 --steps 1000 --delta 1e-5"


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Returns what a command printed, or its error message."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["dpsweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return cli


def test_privacy_converts_both_ways(cli):
    spent = json.loads(cli(*f"{MECHANISM} --noise-multiplier 1 --json".split()))
    assert spent == {"epsilon": pytest.approx(1.828, rel=0.005), "noise_multiplier": 1}
    found = json.loads(cli(*f"{MECHANISM} --epsilon 2.101 --accountant rdp --json".split()))
    assert found["noise_multiplier"] == pytest.approx(1, rel=0.005)
    assert found["epsilon"] <= 2.101


@pytest.mark.parametrize(("options", "epsilon"), [("--runs 10", 6.188), ("--group-size 4", 8.899)])
def test_privacy_of_several_runs_and_of_a_group(cli, options, epsilon):
    spent = json.loads(cli(*f"{MECHANISM} --noise-multiplier 1 {options} --json".split()))
    assert spent["epsilon"] == pytest.approx(epsilon, rel=0.01)


def test_privacy_finds_the_noise_for_a_budget_that_runs_share(cli):
    found = json.loads(cli(*f"{MECHANISM} --epsilon 6.188 --runs 10 --json".split()))
    assert found["noise_multiplier"] == pytest.approx(1, rel=0.01) and found["epsilon"] <= 6.188


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--epsilon 1 --group-size 2 --accountant rdp", "does not cover groups"),
        ("--noise-multiplier 1 --group-size 500", "group as the record"),
        ("", "Give either"),
        ("--epsilon 1 --noise-multiplier 1", "Give either"),
        ("--epsilon nan", "--epsilon must be positive"),
        ("--noise-multiplier 0", "--noise-multiplier must be positive"),
        ("--epsilon 1 --delta 2", "--delta must lie"),
        ("--epsilon 1 --examples 5", "cannot exceed"),
    ],
)
def test_privacy_refuses_what_cannot_be(cli, options, message):
    assert message in cli(*f"{MECHANISM} {options}".split())


def test_inspect(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("body;mood\ngood film;up\nbad;down\n")
    found = json.loads(
        cli(
            "inspect",
            "rows.csv",
            "--kind",
            "classification",
            "--column",
            "text=body",
            "--column",
            "label=mood",
            "--json",
        )
    )
    assert found == {"examples": 2, "words": 3, "labels": {"down": 1, "up": 1}, "dropped": {}}


def test_plan_shows_runs_noise_and_reasons_and_writes_nothing(cli, tmp_path, model):
    printed = cli("plan", write_study(tmp_path, model, seeds=[1, 2]))
    assert "2 runs in 1 cells" in printed
    assert all(part in printed for part in ("noise multiplier", "new", "by a short trial", "Disk still needed"))
    assert not (tmp_path / "results").exists()


def test_plan_opens_with_a_total_unless_the_runs_are_seeded_and_their_data_public(cli, tmp_path, model):
    public = cli("plan", write_study(tmp_path, model, compute={"replicas": 2}), "--no-trial")
    assert public.startswith("tiny: 1 runs") and "with GPUs take one each." in public
    own = cli("plan", private_study(tmp_path, model, privacy={"randomness": "seeded"}), "--no-trial")
    assert own.startswith("Total for 'notes', if its seeded noise were secret")


@pytest.mark.parametrize("command", ["plan", "run"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": ["last3"]}, "strategies: 'tiny' has 2 layers, not 3"),
        ({"compression": {"corpora": ["sample"]}}, "has 2 layers, not 8"),
        ({"training": {"max_length": 600}}, "training.max_length: 'tiny' reads at most 514"),
        ({"training": {"batch_size": 25}}, "only 24 training records"),
        ({"training": {"warmup_steps": 5}}, "only 4 steps"),
        ({"epsilons": [1e-7]}, "less extreme epsilon"),
        ({"selection": {"metric": "entity_f1"}}, "no metric 'entity_f1'"),
        ({"influence": {"test_ids": ["nobody"]}}, "no held-out example has the id"),
        ({"tasks": [POS | {"labels": ["NOUN", "VERB"]}]}, "en-train.conllu"),
        ({"compute": {"disk_quota_gb": 1e-6}}, "disk_quota_gb allows"),
        ({"models": ["t5"]}, "both an encoder and a decoder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_preflight_refuses_before_any_training(cli, tmp_path, model, command, settings, message):
    if "models" in settings:
        transformers.T5Config().save_pretrained(tmp_path / "t5")
    assert message in cli(command, write_study(tmp_path, model, **settings))
    assert not (tmp_path / "results/tiny/logs").exists()


def test_a_study_that_exceeds_the_free_space_is_refused(cli, tmp_path, model, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "would be refused" in cli("plan", write_study(tmp_path, model))
    assert cli("run", "study.yaml").startswith("Error: The study needs")


def test_after_fetch_nothing_that_downloads_is_left(cli, tmp_path, model):
    cli("fetch", write_study(tmp_path, model))
    to_run = cli("plan", "study.yaml", "--no-trial").partition("To run")[2]
    stages = {line.split()[0] for line in to_run.splitlines() if line.startswith("  ")}
    assert "train" in stages and not {"fetch", "prepare"} & stages


def test_audit_trains_no_run_and_fails_when_a_claim_is_contradicted(cli, tmp_path, model, monkeypatch):
    found = json.loads(cli("audit", write_study(tmp_path, model, strategies=["head"]), "--json"))
    assert 0 < found["audit"][0]["lower_bound"] < found["audit"][0]["claimed_epsilon"]
    assert not (tmp_path / "results/tiny/runs").exists()
    assert "could contradict none" in cli("audit", "study.yaml")
    monkeypatch.setattr("dpsweep.training.gradient.fill_with_noise", lambda buffer, *_: buffer.zero_())
    assert "contradicts" in cli("audit", write_study(tmp_path, model, strategies=["head"], epsilons=[1]))


def test_snakemakes_report_of_an_unfinished_study_is_refused(cli, tmp_path, model):
    assert "Finish the study" in cli("run", write_study(tmp_path, model), "--report", "all.html")


def test_no_printed_epsilon_is_below_what_is_spent(cli, tmp_path, model):
    for noise in (0.7, 0.9, 1.1, 1.3):
        command = f"{MECHANISM} --noise-multiplier {noise} --accountant rdp".split()
        spent = json.loads(cli(*command, "--json"))["epsilon"]
        assert spent <= float(re.search(r"epsilon (\S+)", cli(*command))[1]) < spent * 1.0001
    study = write_study(tmp_path, model, strategies=["head"], epsilons=[1, 2, 3], audit={"canaries": 100})
    exact = json.loads(cli("audit", study, "--json"))["audit"]
    audited = re.findall(r"_eps\d +(\S+) +(\S+)", cli("audit", study))
    planned = re.findall(r" eps\d +\S+ +\S+ +\S+ +(\S+)", cli("plan", study, "--no-trial"))
    for row, (claimed, bound), spent in zip(exact, audited, planned, strict=True):
        assert min(float(claimed), float(spent)) >= row["claimed_epsilon"]
        assert float(bound) <= row["lower_bound"]


def test_a_misspelt_study_name(cli):
    assert "Did you mean 'demo'?" in cli("run", "dmeo")


def test_text_is_printed_under_an_ascii_locale(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nZoë is here,a\nSo is Søren,b\n", encoding="utf-8")
    done = dpsweep(tmp_path, "inspect", "a.csv", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert done.returncode == 0 and "Zoë is here" in done.stdout, done.stderr


def test_version(cli):
    assert cli("--version") == f"dpsweep {importlib.metadata.version('dpsweep')}\n"


def test_the_disk_estimate_holds_the_prepared_data_and_the_predictions(cli, tmp_path, model):
    study = write_study(tmp_path, model, tasks=[POS | {"limit": {}}], strategies=["head"])
    estimate = float(re.search(r"prepared data +(\S+) GB", cli("plan", study, "--no-trial"))[1]) * 1e9
    root, _ = run_here(study, skip=("train", "evaluate", "select", "score", "statement", "tabulate", "plot", "report"))
    files = [*root.glob("data/*/*/*.parquet"), *root.glob("encoded/*/*/*.safetensors")]
    assert 0.4 < estimate / sum(file.stat().st_size for file in files) < 2
