"""What each job asks of the machine or the cluster."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dpsweep.study.model import Compute

GPU_STAGES = ("train", "evaluate", "untrained", "represent", "influence", "audit")
_DEFAULT_MB = {"measure": 4000, "reference": 4000} | dict.fromkeys((*GPU_STAGES, "fetch", "warm", "export"), 8000)
_FIRST_MINUTES = {"train": 240, "influence": 240, "audit": 240, "represent": 120}
_LONGEST_WARNING_SECONDS = 180


def visible_gpus() -> int:
    """Asked of the driver, since importing torch would slow every start."""
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    count = sum(line.startswith("GPU ") for line in listing.splitlines())
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if chosen is None else min(count, sum(each.strip() not in ("", "-1") for each in chosen.split(",")))


@dataclass
class Resources:
    """`memory_mb` holds estimates by `stage/name`. Off a cluster, `local_mb` and `local_gpus` are all there is."""

    compute: Compute
    memory_mb: dict[str, int]
    on_cluster: bool = False
    local_mb: int | None = None
    local_gpus: int = 0

    def of(self, stage: str) -> dict[str, Callable[..., Any] | int | str]:
        """The `resources:` of a rule. Memory and time grow with each attempt, up to the caps."""
        cluster = self.compute.cluster
        most_mb = int(cluster.max_memory_gb * 1000) if self.on_cluster else self.local_mb

        def memory(wildcards: Any, attempt: int) -> int:
            wanted = self.memory_mb.get(f"{stage}/{wildcards.name}", _DEFAULT_MB.get(stage, 2000)) * 2 ** (attempt - 1)
            return min(wanted, most_mb or wanted)

        def minutes(wildcards: Any, attempt: int) -> int:
            return min(_FIRST_MINUTES.get(stage, 60) * 2 ** (attempt - 1), cluster.max_minutes)

        resources: dict[str, Callable[..., Any] | int | str] = {"mem_mb": memory}
        gpu = stage in GPU_STAGES and self.compute.device != "cpu" and bool(self.on_cluster or self.local_gpus)
        if gpu:
            resources["gpu"] = 1
        if self.on_cluster:
            # SIGTERM, because the Snakemake processes inside the job would die of SIGUSR1 and take it with them.
            warning = min(_LONGEST_WARNING_SECONDS, cluster.max_minutes * 15)
            resources |= {"runtime": minutes, "slurm_extra": f"--signal=TERM@{warning}"}
            places = {"slurm_partition": (gpu and cluster.gpu_partition) or cluster.partition}
            resources |= {key: value for key, value in (places | {"slurm_account": cluster.account}).items() if value}
        return resources
