"""The stages that look into a model: its multilingual compression, and the influence of its training examples."""

from typing import Any

from dpsweep.stages.stage import Call, Stage, on_device, on_the_model
from dpsweep.sweep.setup import Setup
from dpsweep.sweep.sweep import Scope


def _layers(setup: Setup) -> dict[str, Any]:
    return {"layers": sorted(setup.settings.compression.layers) if setup.settings.compression else []}


@on_the_model("analysis.represent:represent", estimated=True, minutes=120)
def represent(scope: Scope) -> Call:
    weights = scope.wildcards.get("weights")
    return Call(_layers(scope.setup) | ({"random": weights == "random"} if weights else {}), on_device(scope.setup))


@Stage("analysis.measure:measure", memory_mb=4000, threaded=True)
def measure(scope: Scope) -> Call:
    return Call(_layers(scope.setup))


represent_baseline, measure_baseline = represent, measure


@Stage("analysis.measure:measure_curve", memory_mb=4000, threaded=True)
def measure_curve(scope: Scope) -> Call:
    curve = scope.setup.settings.retrieval_curve
    return Call({"name": curve.corpus.name, "layer": curve.layer} if curve else {})


measure_run_curve = measure_curve


@on_the_model("analysis.influence:influence", estimated=True, minutes=240)
def influence(scope: Scope) -> Call:
    return Call({"settings": scope.setup.settings.influence}, on_device(scope.setup))
