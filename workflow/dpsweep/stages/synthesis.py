"""The stages that write synthetic rows, and judge them."""

from dpsweep.stages.stage import Call, on_device, on_the_model
from dpsweep.sweep.sweep import Scope, Sweep


def _all_samples(sweep: Sweep) -> list[str]:
    return [folder for setup in sweep.setups for folder in setup.samples.values()]


@on_the_model("training.synthesize:synthesize", targets=_all_samples, estimated=True, weights_from="run")
def synthesize(scope: Scope) -> Call:
    return Call(scope.setup.task.synthesis.model_dump(include={"rows", "temperature"}), on_device(scope.setup))


@on_the_model("training.synthesize:synthesize_untuned")
def synthesize_untuned(scope: Scope) -> Call:
    setup = scope.setup
    settings = setup.settings.training.model_dump(include={"max_length", "max_new_tokens", "precision"})
    return Call({"settings": settings, "temperature": setup.task.synthesis.temperature}, on_device(setup))


@on_the_model("analysis.judge:judge")
def judge(scope: Scope) -> Call:
    setup = scope.setup
    privacy = setup.privacy.model_dump(include={"delta", "accountant", "unit"})
    return Call(
        {"epsilon": scope.cell.budget.epsilon if scope.cell.budget.private else None, "privacy": privacy},
        on_device(setup) | {"source": setup.judge},
    )
