"""The tutorial and the notebook, run as they are written, on the tiny model and a shorter sweep."""

import json
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import yaml

import dpsweep
from dpsweep.files import read_json
from dpsweep.study.load import workflow_root

ROOT = workflow_root()


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DPSWEEP_LEDGER_DIR", str(tmp_path / "ledger"))


def shorten(study, **more):
    stated = yaml.safe_load(Path(study).read_text()) | {"seeds": [1], "epsilons": [3, "inf"], "references": False}
    Path(study).write_text(yaml.safe_dump(stated | more | {"training": stated["training"] | {"steps": 2}}))


def test_the_tutorial_ends_with_two_releases_and_their_total(model):
    rows = pd.DataFrame({"text": [f"card {n}" for n in range(1200)], "category": ["lost", "late"] * 600})
    rows[:900].to_csv("train.csv", index=False)
    rows[900:].to_csv("test.csv", index=False)
    page, said = (ROOT / "docs/start/tutorial.md").read_text(), {}
    python = shlex.quote(sys.executable)
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        typed = re.sub("^python", python, re.sub("^dpsweep", "python -m dpsweep.cli.main", line))
        typed = typed.replace("CHECKOUT", shlex.quote(str(ROOT))) + f" --model {model}" * (" init " in line)
        done = subprocess.run(typed, shell=True, capture_output=True, text=True, timeout=900)
        assert bool(done.returncode) == line.endswith("# Refused."), done.stdout + done.stderr
        said[line] = done.stdout + done.stderr
        if " init " in line:
            shorten(line.split()[2].replace(".csv", ".yaml"), compute={"threads": 1})  # The notebook has all threads.
    (refusal,) = (text for line, text in said.items() if line.endswith("# Refused."))
    assert "dpsweep ledger next-month.yaml --raise-cap 4.43" in refusal and "--other-people" in refusal
    assert not list(Path("results").glob("next-month*")) and len(pd.read_csv("labelled.csv")) == 500
    first, second = (read_json(Path(folder, "privacy.json")) for folder in ("model", "second"))
    assert (
        first["epsilon_to_claim"] == second["epsilon"] == 3 and "1 other private run and 1 unprotected" in first["seen"]
    )
    assert "2 other private runs and 1 unprotected" in second["seen"]
    assert second["epsilon_to_claim"] == pytest.approx(4.424, abs=0.001)
    card = Path("second/README.md").read_text()
    assert card.index("epsilon 4.43") < card.index("epsilon 3") and "'customer\\_id'" in card
    assert said["dpsweep ledger"].count("a copy is kept") == 2 and "Cap: epsilon 4.5" in said["dpsweep ledger"]


def test_the_notebook_goes_from_a_dataframe_to_a_release(model, monkeypatch):
    real = partial(dpsweep.init, model=model)

    def init(*arguments, **options):
        shorten((study := real(*arguments, **options)).file)
        return study

    monkeypatch.setattr(dpsweep.api, "init", init)
    cells, names = json.loads((ROOT / "examples/from-a-dataframe.ipynb").read_text())["cells"], {}
    *before, last = (
        line for cell in cells if cell["cell_type"] == "code" for line in "".join(cell["source"]).splitlines()
    )
    exec("\n".join(before), names)
    predicted = eval(last, names)
    assert set(predicted["prediction"]) <= set(names["messages"]["label"]) and predicted.index.equals(
        names["new"].index
    )
    assert read_json(names["model"] / "privacy.json")["epsilon_to_claim"] == 3
    shown = names["results"]._repr_html_()
    assert "<table" in shown and "data:image/png" in shown
