"""The time that a study's remaining runs will take on this machine."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dpsweep.models.architecture import Architecture
from dpsweep.study.automatic import for_records
from dpsweep.study.model import Model
from dpsweep.sweep.setup import Setup
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.schedule import evaluation_steps, total_steps

# Starting Python and loading the model, for a run's training and its test.
_SECONDS_TO_START = 6


@dataclass
class Timing:
    """`seconds` and `runs` are by task, model and strategy. Analyses and generating are not counted."""

    pending: dict[str, str]
    seconds: dict[tuple[str, str, str], float] = field(default_factory=dict)
    runs: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    device: str = ""

    def add(self, setup: Setup, shape: Architecture, folders: dict[str, Path]) -> None:
        waiting = [(cell, run) for cell in setup.cells for run in cell.runs if setup.runs[run.name] in self.pending]
        if not waiting:
            return
        from dpsweep.training.trial import measure_speed, sample_inputs

        task = load_task(setup.kind, folders["train"])
        splits = {name: Split.load(task, folder) for name, folder in folders.items()}
        sizes = Counter({name: len(split.examples) for name, split in splits.items()})
        records = int(splits["train"].records(setup.unit).max()) + 1
        # Word vectors are not read for a trial, and a subword vocabulary gives about their lengths.
        name = Model.model_fields["vocabulary"].default if setup.source.vectors else setup.source.name
        compute = setup.study.compute
        for strategy in dict.fromkeys(cell.strategy for cell, _ in waiting):
            key = (setup.task.name, setup.model.display_name, strategy)
            trainings = {name: for_records(stated, records) for name, stated in setup.trainings[strategy].items()}
            first = next(iter(trainings.values()))
            sample = sample_inputs(splits["train"], name, setup.source.revision, shape, first)
            speed = measure_speed(splits["train"], sample, shape, strategy, first, compute)
            self.seconds[key], self.device = speed.frozen * sizes.total(), speed.device
            for run in (run for cell, run in waiting if cell.strategy == strategy):
                settings = trainings[setup.stated.likely_variant(run)]
                steps = total_steps(settings, records)
                trained = steps * settings.batch_size * sizes["train"] / records
                predicted = len(evaluation_steps(settings, records, steps)) * sizes["validation"] + sizes["test"]
                sharing = 1 if speed.device.startswith("CPU") else compute.replicas  # On a CPU they share the threads.
                work = steps * speed.step + trained * speed.trained / sharing + predicted * speed.predicted
                self.seconds[key] += _SECONDS_TO_START + work
                self.runs[key] += 1
