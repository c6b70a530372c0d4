"""The job that leads from a public task to the model that a private task starts from."""

from typing import TYPE_CHECKING

from dpsweep.errors import suggest
from dpsweep.study.model import BILSTM

if TYPE_CHECKING:
    from dpsweep.pipeline.pairing import PairingJobs


def public_task(jobs: "PairingJobs") -> "PairingJobs | None":
    """The same model on the task that `warm_start` names."""
    task, model = jobs.pairing.task, jobs.pairing.model
    if task.warm_start is None:
        return None
    earlier = [each for each in jobs.graph.pairings if each.pairing.task is not task]
    named = [each for each in earlier if each.pairing.task.name == task.warm_start]
    public = next((each for each in named if each.fetched == jobs.fetched), None)
    if not named:
        others = [each.pairing.task.name for each in earlier]
        problem = f"no earlier task is named '{task.warm_start}'. List the public task first."
        problem += f" {suggest(task.warm_start, others)}" if others else ""
    elif public is None:
        problem = f"'{task.warm_start}' does not train the model '{model.display_name}'. Give both tasks that model."
    elif public.public:
        problem = f"'{task.warm_start}' has a warm start of its own. Start from one public task."
    elif len(public.cells) > 1 or public.cells[0].budget.private:
        problem = f"'{task.warm_start}' is public, so give it one strategy and 'epsilons: [inf]'."
    elif model.name == BILSTM or public.strategies == ["lstm-head"]:
        problem = "a BiLSTM cannot be carried over. Choose another model or strategy."
    else:
        return public
    raise jobs.graph.document.error((*jobs.pairing.task_keys, "warm_start"), problem)


def add_warm_start(jobs: "PairingJobs", public: "PairingJobs") -> str:
    return jobs.add(
        "warm",
        jobs.pairing.name,
        "training.warm_start:warm_start",
        f"warm/{jobs.pairing.name}",
        settings={"kind": jobs.sources.kind},
        local={"source": jobs.source, "cache_dir": jobs.graph.study.compute.cache_dir},
        inputs={
            "model": jobs.fetched,
            "public": public.data["train"],
            "private": jobs.data["train"],
            "selection": f"cells/{public.cells[0].name}/select",
            "runs": public.runs,
        },
    )
