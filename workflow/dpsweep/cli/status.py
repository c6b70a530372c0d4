"""What `dpsweep status` prints, and the progress line of `dpsweep run`."""

import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from dpsweep.cli.arguments import open_study
from dpsweep.cli.output import print_table
from dpsweep.files import read_json
from dpsweep.lease import is_held
from dpsweep.pipeline.execute import lease_folder
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.launch import Launch
from dpsweep.pipeline.provenance import pending_jobs, read_provenance
from dpsweep.progress import duration

_STATES = ("done", "running", "failed", "waiting")


class Status:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        pending = pending_jobs(launch.jobs.values(), launch.root)
        self.states = {folder: self._state(job) if folder in pending else "done" for folder, job in launch.jobs.items()}

    def _state(self, job: Job) -> str:
        if is_held(lease_folder(job, self.launch.root)):
            return "running"
        return "failed" if Path(self.launch.file(job, "failed")).exists() else "waiting"

    def jobs(self, state: str) -> list[Job]:
        return [self.launch.jobs[folder] for folder, each in self.states.items() if each == state]

    def cause(self, job: Job) -> str:
        return Path(self.launch.file(job, "failed")).read_text(encoding="utf-8") or "The disk may be full."

    def latest(self, job: Job) -> dict[str, object]:
        try:
            return read_json(Path(self.launch.file(job, "progress")))
        except FileNotFoundError:
            return {"message": "starting"}

    def seconds_left(self) -> float | None:
        """Each job is taken to last as long as a typical one of its stage: the first may also fill the cache."""
        lengths: dict[str, list[float]] = defaultdict(list)
        for job in self.jobs("done"):
            lengths[job.stage].append((read_provenance(self.launch.root / job.folder) or {}).get("seconds", 0.0))
        running, unknown, left = self.jobs("running"), self.jobs("waiting"), 0.0
        for job in running:
            match self.latest(job):
                case {"started": float(started), "expected_end": float(end)}:
                    lengths[job.stage].append(end - started)
                    left += max(end - time.time(), 0)
                case _:
                    unknown.append(job)
        if any(job.stage == "train" for job in unknown) and not lengths["train"]:
            return None
        left += sum(median(lengths[job.stage] or [0]) for job in unknown)
        return left / max(len(running), 1)

    def summary(self) -> str:
        counts, left = Counter(self.states.values()), self.seconds_left()
        line = ", ".join(f"{counts[state]:,} {state}" for state in _STATES if counts[state])
        return f"Jobs: {line}" + (f"; about {duration(left)} left" if left else "")


def show_status(name: str, data_dir: Path | None) -> None:
    status = Status(Launch.of(open_study(name, data_dir)))
    print(status.summary())
    counts = Counter((status.launch.jobs[folder].stage, state) for folder, state in status.states.items())
    stages = dict.fromkeys(stage for stage, _ in counts)
    print_table(
        "Stages", ["stage", *_STATES], ([stage, *(counts[stage, each] for each in _STATES)] for stage in stages)
    )
    if running := status.jobs("running"):
        print_table("Running", ["job", "latest"], ([job.folder, status.latest(job)["message"]] for job in running))
    if failed := status.jobs("failed"):
        print_table("Failed", ["job", "cause"], ([job.folder, status.cause(job)] for job in failed))
