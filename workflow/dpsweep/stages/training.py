"""The stages that plan, start, train and test a run."""

from collections.abc import Iterable

from dpsweep.registry import task_kind
from dpsweep.stages.stage import BEFORE_RUNS, Call, Stage, job_code, on_device, on_the_model
from dpsweep.study.settings import StatedTraining
from dpsweep.sweep.setup import BY_RECORD, Setup
from dpsweep.sweep.sweep import Scope

# Training names these, but they decide neither its weights nor its validation scores.
_BESIDE_TRAINING = (
    *("models.fetch", "metrics.bootstrap", "metrics.covariance"),
    *("training.resume", "training.secret", "training.replicas"),
)


@Stage("training.calibrate:calibrate", priority=BEFORE_RUNS, feeds_runs=True, imports=("opacus.accountants",))
def calibrate(scope: Scope) -> Call:
    setup, folder = scope.setup, f"plans/{scope.setup.name}_{scope.wildcards['plan']}"
    name, variant = next(key for key, plan in setup.plans.items() if plan == folder)
    cell = next(cell for cell in setup.cells if cell.name == name)
    settings = {"kind": setup.kind, "budget": cell.budget, "settings": setup.in_the_plan(cell, variant)}
    settings["privacy"] = setup.privacy.model_dump(exclude={"total_epsilon", "data_set"})
    if secret := setup.secret(cell):
        settings["secret"] = secret
    return Call(settings)


@Stage("training.warm_start:warm_start", memory_mb=8000, feeds_runs=True, keeps_places=True)
def warm(scope: Scope) -> Call:
    setup = scope.setup
    return Call({"kind": setup.kind}, {"source": setup.source, "cache_dir": setup.study.compute.cache_dir})


def _chooses_steps_by(setup: Setup, trainings: Iterable[StatedTraining]) -> tuple[str, ...]:
    """Name a plug-in's metric, if training itself has to compute it."""
    chooses = any(training.keep == "best" for training in trainings) and setup.selects_by_added_metric
    return (str(setup.settings.selection.metric),) * chooses


def training_code(scope: Scope) -> str:
    added = _chooses_steps_by(scope.setup, scope.setup.trainings[scope.cell.strategy].values())
    return job_code(train.function, (scope.setup,), added, _BESIDE_TRAINING)


@on_the_model("training.train:train", trains=True, estimated=True, minutes=240)
def train(scope: Scope) -> Call:
    setup, cell, run, stated = scope.setup, scope.cell, scope.run, scope.setup.settings
    variants = {name: own for name, own in setup.trainings[cell.strategy].items() if run.variant in (None, name)}
    call = Call(
        {"kind": setup.kind, "strategy": cell.strategy, "unit": setup.unit, "seed": run.seed, "variants": variants},
        on_device(setup) | {"shown_metric": stated.selection.metric},
        code=training_code(scope),
        charged=setup.charges(cell),
        feeds_runs=any(other.public is setup for other in scope.sweep.setups),
    )
    if call.charged:
        call.settings["secret"] = setup.secret(cell)
        call.local |= {"account": setup.account, "name": run.name}
        call.content = BY_RECORD if setup.limit_by == "record" else {}
    if setup.chooses_rows:
        call.local["judge"] = setup.judge
    if not run.tuned:
        call.settings["choice"] = {"learning_rate": run.learning_rate, "variant": run.variant}
    if any(training.keep == "best" for training in variants.values()):
        call.settings["metric"] = stated.selection.metric
    if added := _chooses_steps_by(setup, variants.values()):
        call.settings["added_metrics"] = added
    if stated.influence:
        call.settings["checkpoints"] = (stated.influence.checkpoints, stated.influence.every)
    if stated.retrieval_curve:
        call.settings["curve_layer"] = stated.retrieval_curve.layer
    if stated.alignment:  # The corpus counts by its content, as an input, and not by its path.
        call.settings["alignment"] = stated.alignment.model_dump() | {"corpus": stated.alignment.corpus.name}
    return call


def _reads_cached_features(scope: Scope) -> bool:
    """A head on cached features is too small for a GPU. The first run of each variant takes one to fill the cache."""
    if scope.cell.strategy != "head" or not scope.setup.study.compute.feature_cache_gb:
        return False
    cell = next(cell for cell in scope.setup.cells if cell.strategy == "head")
    first = next((run for run in cell.runs if run.variant == scope.run.variant), None)
    return scope.run is not first and not task_kind(scope.setup.kind).generates


@on_the_model("training.evaluate:evaluate", estimated=True, stays_on_cpu=_reads_cached_features, weights_from="run")
def evaluate(scope: Scope) -> Call:
    local = on_device(scope.setup)
    if _reads_cached_features(scope):
        local["compute"]["device"] = "cpu"
    return Call(local=local)
