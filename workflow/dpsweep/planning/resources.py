"""What each job asks of the machine or the cluster."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from dpsweep.stages.stage import Stage
from dpsweep.study.model import Compute
from dpsweep.sweep.sweep import Scope

_LONGEST_WARNING_SECONDS = 180


@cache
def visible_gpus() -> int:
    """Ask the driver, since importing torch would slow every start."""
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    count = sum(line.startswith("GPU ") for line in listing.splitlines())
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if chosen is None else min(count, sum(gpu.strip() not in ("", "-1") for gpu in chosen.split(",")))


def unusable_gpus(compute: Compute) -> str | None:
    """Give a warning if the driver lists GPUs that torch cannot use, since it would take the CPU without a word."""
    if compute.device == "cpu" or not visible_gpus():
        return None
    from dpsweep.training.device import why_no_gpu

    outcome, problem = "fail" if compute.device == "cuda" else "run on the CPU", why_no_gpu()
    return problem and f"This machine has a GPU that torch cannot use, so jobs here will {outcome}. {problem}"


@dataclass
class Resources:
    """Each method gives one directive of a job. Memory and time grow with each attempt.

    `estimates` holds megabytes by `stage/cell`. `on_cluster` is known only once the rules are read.
    """

    compute: Compute
    estimates: dict[str, int]
    on_cluster: Callable[[], bool]

    def threads(self, stage: Stage, scope: Scope, attempt: int) -> int:
        return self.compute.threads if stage.threaded else 1

    def priority(self, stage: Stage, scope: Scope, attempt: int) -> int:
        if stage.priority is None and scope.wildcards.get("epsilon"):
            return -scope.sweep.order[(scope.run if scope.wildcards.get("seed") else scope.cell).name]
        return stage.priority or 0

    def memory_mb(self, stage: Stage, scope: Scope, attempt: int) -> int:
        estimate = scope.wildcards.get("epsilon") and self.estimates.get(f"{stage.name}/{scope.cell.name}")
        wanted = (estimate or stage.memory_mb) * 2 ** (attempt - 1)
        return min(wanted, int(self.compute.cluster.max_memory_gb * 1000)) if self.on_cluster() else wanted

    def minutes(self, stage: Stage, scope: Scope, attempt: int) -> int | None:
        return min(stage.minutes * 2 ** (attempt - 1), self.compute.cluster.max_minutes) if self.on_cluster() else None

    def gpus(self, stage: Stage, scope: Scope, attempt: int) -> int | None:
        offered = self.compute.device != "cpu" and (self.on_cluster() or visible_gpus())
        if offered and stage.gpu and not stage.stays_on_cpu(scope):
            return self.compute.replicas if stage.trains else 1
        return None

    def partition(self, stage: Stage, scope: Scope, attempt: int) -> str | None:
        cluster = self.compute.cluster
        wanted = cluster.gpu_partition if self.gpus(stage, scope, attempt) else None
        return wanted or cluster.partition if self.on_cluster() else None

    def directives(self, by_job: Callable[[Callable[[Stage, Scope, int], Any]], Any]) -> dict[str, Any]:
        """Give the `resources:` of every rule. Snakemake is slow to call a function, so none stands for nothing."""
        cluster = self.compute.cluster
        found = {"mem_mb": by_job(self.memory_mb), "runtime": by_job(self.minutes), "gpu": by_job(self.gpus)}
        # SIGTERM, because the Snakemake processes inside the job would die of SIGUSR1 and take it with them.
        found["slurm_extra"] = f"--signal=TERM@{min(_LONGEST_WARNING_SECONDS, cluster.max_minutes * 15)}"
        if cluster.partition or cluster.gpu_partition:
            found["slurm_partition"] = by_job(self.partition)
        if cluster.account:
            found["slurm_account"] = cluster.account
        if self.compute.replicas > 1:
            found["nodes"] = by_job(lambda stage, scope, attempt: 1 if stage.trains and self.on_cluster() else None)
        return found
