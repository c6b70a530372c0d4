"""Write the artefacts of a release: `python write_release.py ARCHIVE`, with that release installed.

The archive holds what a user of that release would have stored, and a description of its public interface.
"""

import inspect
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import typer
import yaml
from pydantic import BaseModel

import dpsweep.metrics
from dpsweep.cli.main import app
from dpsweep.report.formats import read_csv
from dpsweep.study.model import Study

PLACE = "@PLACE@"  # Stands for the folder that the archive is unpacked in.
EXPORTS = {
    "classifier": ("private/runs/notes_tiny_lora_eps2_lr0.01_seed1", "test.csv"),
    "tagger": ("public/runs/pos_tiny_lstm-head_eps8_lr0.01_seed1", "sentences.txt"),
    "reader": ("public/runs/qa_tiny_last1_eps8_lr0.01_seed1", "qa.jsonl"),
}


def _keys(schema: dict, definitions: dict, prefix: str = "") -> dict:
    """Each key of a study by its path, with its default and its choices."""
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    found = {f"{prefix}={choice}": None for choice in schema.get("enum", ())}
    parts = [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]
    for part in parts:
        found |= _keys(part, definitions, prefix) if isinstance(part, dict) else {}
    for key, part in schema.get("properties", {}).items():
        default = part.get("default")
        found[f"{prefix}/{key}"] = None if isinstance(default, dict) else default
        found |= _keys(part, definitions, f"{prefix}/{key}")
    return found


def study_keys(model: type[BaseModel] = Study) -> dict:
    schema = model.model_json_schema()
    return _keys(schema, schema["$defs"])


def interface() -> dict:
    commands = typer.main.get_command(app).commands
    functions = [getattr(dpsweep.metrics, name) for name in dpsweep.metrics.__all__] + [read_csv]
    return {
        "commands": {
            name: {each.opts[0]: each.required for each in command.params} for name, command in commands.items()
        },
        "functions": {each.__name__: list(inspect.signature(each).parameters) for each in functions},
        "study": study_keys(),
    }


def table_columns(results: Path) -> dict:
    files = sorted((results / "tables").rglob("*.csv"))
    return {file.relative_to(results).as_posix(): list(pd.read_csv(file, nrows=0).columns) for file in files}


def _write_studies(folder: Path) -> None:
    from support.notes import write_notes
    from support.studies import POS, qa_task
    from support.tiny import save_model

    save_model(folder / "model", layers=1, positions=64, size=8)
    for name, people in (("train", range(20)), ("dev", range(50, 55)), ("test", range(60, 65))):
        write_notes(folder / f"{name}.csv", people)
    (folder / "sentences.txt").write_text("the old bridge fell\nwhere is it\n")
    common = {
        "models": [{"name": "./model", "label": "tiny"}],
        "learning_rates": [0.01],
        "training": {"steps": 4, "batch_size": 6, "lstm_size": 2, "lora_rank": 2, "max_length": 48},
        "compute": {"ledger_dir": "ledger", "threads": 1},
    }
    notes = {
        "name": "notes",
        "kind": "classification",
        "labels": ["routine", "urgent"],
        "columns": {"group": "patient"},
    }
    notes["data"] = {"train": "train.csv", "validation": "dev.csv", "test": "test.csv"}
    private = {"tasks": [notes], "strategies": ["lora"], "epsilons": [2, "inf"], "privacy": {"total_epsilon": 5}}
    pos = POS | {"strategies": ["lstm-head"], "influence": {"checkpoints": 1, "every": 2, "tuples": 2}}
    tasks = [pos, qa_task(folder) | {"strategies": ["last1"]}]
    public = {"tasks": tasks, "epsilons": [8], "privacy": {"accountant": "rdp", "randomness": "seeded"}}
    for name, study in (("private", private), ("public", public)):
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"name": name} | common | study))


def write_release(folder: Path, archive: Path) -> None:
    def run(*arguments: str) -> None:
        subprocess.run([sys.executable, "-m", "dpsweep.cli.main", *arguments], cwd=folder, check=True)

    _write_studies(folder)
    for study in ("private", "public"):
        run("run", f"{study}.yaml")
    for name, (source, file) in EXPORTS.items():
        run("export", f"results/{source}", name)
        run("predict", name, file, "--output", f"{name}.jsonl")
    tables = {study: table_columns(folder / "results" / study) for study in ("private", "public")}
    (folder / "interface.json").write_text(json.dumps(interface() | {"tables": tables}, indent=1))
    for file in folder.rglob("local.json"):
        file.write_text(file.read_text().replace(str(folder), PLACE))

    def kept(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        """Pictures are large, and are drawn anew. The rest that is left out belongs to one machine."""
        left_out = {"cache", "figures", "report.html", "logs", ".state", ".snakemake"}
        return None if left_out & set(Path(member.name).parts) else member

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(folder, ".", filter=kept)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DPSWEEP_CACHE_DIR"] = str(Path(scratch, "cache"))
        write_release(Path(scratch), Path(sys.argv[1]))
