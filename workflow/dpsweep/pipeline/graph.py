"""Every job of a study, each after those it needs."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from dpsweep import code_digest
from dpsweep.files import hash_file, hash_value
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.pairing import PairingJobs
from dpsweep.study.document import Document
from dpsweep.study.grid import expand, pairings
from dpsweep.study.model import Study
from dpsweep.study.names import slug
from dpsweep.study.smoke import cut_down

# The page's job owns the results folder itself, so report.html stands at its top and is made again if deleted.
PAGE = "."
_SHOWN = ("batch_size", "max_length", "clip_norm", "optimizer", "schedule")


def _plain(value: Any) -> Any:
    return json.loads(to_json(value, inf_nan_mode="strings"))


def _job(stage: str, name: str, function: str, folder: str, **parts: Any) -> Job:
    code = code_digest.code_digest(f"dpsweep.{function.partition(':')[0]}")
    return Job(stage, name, f"dpsweep.{function}", folder, code, **_plain(parts))


class Graph:
    def __init__(self, study: Study, document: Document, smoke: bool = False) -> None:
        self.study, self.document = study, document
        self.root = Path("results") / (slug(study.name) + ("+smoke" if smoke else ""))
        self.cells = expand([cut_down(each) if smoke else each for each in pairings(study, document)], document)
        self.jobs: dict[str, Job] = {}
        self.pairings: list[PairingJobs] = []
        for _, group in groupby(self.cells, key=lambda cell: cell.pairing.name):
            cells = sorted(group, key=lambda cell: cell.tuned_by is not None)
            self.pairings.append(PairingJobs(self, cells))
        self.statement = self._add_statement()
        self.releases = [self._add_export(each) for each in self.pairings if each.noisy_scores]
        self._add_report()

    @property
    def private(self) -> bool:
        """Only catalog data under seeded noise is taken to be public."""
        return any(each.own_data or each.privacy.randomness == "secret" for each in self.pairings)

    def add(self, stage: str, name: str, function: str, folder: str, **parts: Any) -> str:
        """Returns the job's folder, by which other jobs name it. Pairings may add the same job."""
        self.jobs.setdefault(folder, _job(stage, name, function, folder, **parts))
        return folder

    def _add_statement(self) -> str:
        pairings = {each.pairing.name: each for each in self.pairings}
        return self.add(
            "statement",
            "privacy",
            "analysis.statement:state",
            "privacy",
            settings={"subjects": {name: each.subject for name, each in pairings.items()}},
            local={"accounts": {name: each.account for name, each in pairings.items()}},
            inputs={
                "data": {name: each.data["train"] for name, each in pairings.items()},
                "validation": {name: each.data["validation"] for name, each in pairings.items()},
                "runs": {name: each.runs for name, each in pairings.items()},
                "scores": {name: each.noisy_scores for name, each in pairings.items() if each.noisy_scores},
            },
        )

    def _add_export(self, each: PairingJobs) -> str:
        name, (run,) = slug(each.pairing.task.name), each.runs.values()
        function = "release.export:export_release"
        return self.add("export", name, function, f"release/{name}", inputs={"run": run}, after=[self.statement])

    def _add_report(self) -> None:
        study = {"name": self.study.name, "paper": self.study.report.paper}
        settings: dict[str, Any] = {"study": study, "pairings": {}}
        inputs: dict[str, Any] = {"privacy": self.statement, "data": {}, "encoded": {}, "cells": {}, "baselines": {}}
        inputs["references"] = {each.pairing.name: each.references for each in self.pairings}
        for each in self.pairings:
            pairing = each.pairing
            cells = {cell.name: (cell.strategy, cell.budget.epsilon) for cell in each.cells}
            settings["pairings"][pairing.name] = {
                "task": pairing.task.name,
                "model": pairing.model.display_name,
                "cells": cells,
                "settings": _described(each),
            }
            inputs["data"][pairing.task.name] = each.data
            inputs["encoded"][pairing.name] = each.encoded
            inputs["baselines"][pairing.name] = each.baselines
            inputs["cells"] |= each.rows
        self.jobs |= {job.folder: job for job in report_jobs(settings, inputs, self.study.report.training_text)}


def report_jobs(settings: dict[str, Any], inputs: dict[str, Any], training_text: bool) -> list[Job]:
    """The tables, the figures and the page. `settings` and `inputs` are those of the tables."""
    tables = _job("tabulate", "tables", "report.gather:tabulate", "tables", settings=settings, inputs=inputs)
    figures = _job("plot", "figures", "report.figures:plot", "figures", inputs={"tables": tables.folder})
    page = _job(
        "report",
        "page",
        "report.page:write_page",
        PAGE,
        settings={"training_text": training_text},
        inputs={"tables": tables.folder, "figures": figures.folder},
        # The page quotes the hashes of the data files, which can change while no table does.
        after=[folder for splits in inputs["data"].values() for folder in splits.values()],
    )
    templates = sorted((code_digest.PACKAGE / "report" / "templates").iterdir())
    page.code = hash_value([page.code, *(hash_file(path) for path in templates if path.suffix in (".html", ".css"))])
    return [tables, figures, page]


def _described(each: PairingJobs) -> dict[str, Any]:
    """The settings that the report shows and compares with a paper's. They may be shared, so they name no file."""
    task, model, selection = each.pairing.task, each.pairing.model, each.settings.selection
    by_variant: list[dict[str, Any]] = [
        {"length": f"{training.steps} steps" if training.steps else f"{training.epochs:g} epochs"}
        | {key.replace("_", " "): getattr(training, key) for key in _SHOWN}
        for strategy in each.strategies
        for training in each.trainings(strategy).values()
    ]
    return {key: list(dict.fromkeys(variant[key] for variant in by_variant)) for key in by_variant[0]} | {
        "data": None if each.own_data else task.data.catalog,
        "limit on examples": [f"{count} {split}" for split, count in sorted(task.limit.items())],
        "checkpoint": _public_name(model.name),
        "layers kept": model.layers,
        "word vectors": model.vectors and _public_name(model.vectors),
        "seeds": len(each.settings.seeds),
        "selection": f"top {selection.runs} runs" if selection.policy == "top_runs" else "best rate",
        "record": each.unit,
        "delta": each.privacy.delta,
        "accountant": each.privacy.accountant,
    }


def _public_name(name: str) -> str:
    return "local" if Path(name).is_absolute() else Path(name).name
