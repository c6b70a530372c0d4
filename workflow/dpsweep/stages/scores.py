"""The stages that choose among a cell's runs, score them, and score what they are compared with."""

from typing import Any

from dpsweep.stages.stage import DECIDING, Call, Stage, job_code, on_device, on_the_model
from dpsweep.stages.training import training_code
from dpsweep.sweep.setup import Setup
from dpsweep.sweep.sweep import Scope, Sweep


def _ranking(function: str, **more: Any) -> Stage:
    def call(scope: Scope) -> Call:
        selection = scope.setup.settings.selection
        code = job_code(function, (scope.setup,), (selection.metric,) if selection.metric else ())
        return Call({"kind": scope.setup.kind, "selection": selection}, code=code)

    return Stage(function, call, priority=DECIDING, **more)


def _runs_to_sift(sweep: Sweep) -> list[str]:
    return [f"runs/{name}/sift" for setup in sweep.setups if sweep.sifts(setup) for name in setup.runs]


def _cells_to_prune(sweep: Sweep) -> list[str]:
    return [f"cells/{cell.name}/prune" for cell in sweep.cells if sweep.drops_unselected]


select = compare = _ranking("analysis.select:select")
sift = _ranking("analysis.select:sift", targets=_runs_to_sift)
tune = Stage("analysis.select:tune", priority=DECIDING)


@Stage("analysis.select:prune", targets=_cells_to_prune, priority=DECIDING)
def prune(scope: Scope) -> Call:
    return Call({"analysed": True} if scope.sweep.drops_analysed(scope.setup) else {})


def _scoring(setup: Setup) -> dict[str, Any]:
    return {"kind": setup.kind} | ({"added_metrics": setup.added_metrics} if setup.added_metrics else {})


@Stage("analysis.score:score", priority=0)
def score(scope: Scope) -> Call:
    settings = {"fairness": scope.setup.settings.fairness, "training_code": training_code(scope)}
    return Call(_scoring(scope.setup) | settings)


@Stage("analysis.tfidf:tfidf", memory_mb=4000)
def reference(scope: Scope) -> Call:
    return Call(_scoring(scope.setup))


@on_the_model("analysis.untrained:untrained")
def untrained(scope: Scope) -> Call:
    setup = scope.setup
    training = next(iter(setup.trainings["head"].values()))
    keys = {"pooling", "feature_length", "max_length", "max_new_tokens", "beams", "precision"}
    reading = training.model_dump(include=keys | {"features", "pairs", "valid_tags"})
    return Call(_scoring(setup) | {"settings": reading}, on_device(setup) | {"cached": "head" in setup.strategies})
