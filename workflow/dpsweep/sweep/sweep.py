"""A study's setups, cells and runs, found by the wildcards of a rule."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from dpsweep.engine.job import plain
from dpsweep.errors import UserError
from dpsweep.files import hash_value
from dpsweep.study.document import Document
from dpsweep.study.grid import Cell, Run, expand, stated_setups
from dpsweep.study.model import Study
from dpsweep.study.names import slug
from dpsweep.study.release import ReleaseChoice, narrowed
from dpsweep.study.smoke import cut_down
from dpsweep.sweep.setup import Setup, suffix
from dpsweep.sweep.sources import corpus_content, data_content

Wildcards = Mapping[str, str]
Found = TypeVar("Found")
SETUP_NAME = "{task}_{model}"
CELL_NAME = SETUP_NAME + "_{strategy}_{epsilon}"
RUN_NAME = CELL_NAME + "_{rate}_seed{seed}{variant}"


class Sweep:
    """With `retrain`, runs that older code made are trained again, also secret ones.

    With a `release`, it is the one run that the study is narrowed to. `file` names the study in commands to copy.
    """

    def __init__(
        self,
        study: Study,
        document: Document,
        smoke: bool = False,
        retrain: bool = False,
        release: ReleaseChoice | None = None,
        file: str | None = None,
    ) -> None:
        self.study, self.document, self.smoke, self.retrain, self.release = study, document, smoke, retrain, release
        path, here = document.path.resolve(), Path.cwd()
        self.file = file or str(path.relative_to(here) if path.is_relative_to(here) else path.name)
        stated = narrowed(stated_setups(study, document), release) if release else stated_setups(study, document)
        self.cells = expand(list(map(cut_down, stated)) if smoke else stated, document)
        self.setups: list[Setup] = []
        for _, group in groupby(self.cells, key=lambda cell: cell.setup.name):
            cells = sorted(group, key=lambda cell: not cell.trials)
            self.setups.append(Setup(study, document, cells, self.setups, self.file))
        self.setup_named = {setup.name: setup for setup in self.setups}
        self.task_named = {slug(setup.task.name): setup for setup in self.setups}
        self.cell_named = {cell.name: cell for setup in self.setups for cell in setup.cells}
        self.run_named = {run.name: run for cell in self.cells for run in cell.runs}
        names = (name for cell in self.cell_named.values() for name in (cell.name, *(run.name for run in cell.runs)))
        self.order = {name: place for place, name in enumerate(names)}
        self.releases = [setup.release for setup in self.setups if setup.release]

    @cached_property
    def root(self) -> Path:
        """A release has a folder of its own for each choice and state of the data, so that none replaces another."""
        name = slug(self.study.name) + "+smoke" * self.smoke
        if self.release:
            stated = [(own.task, own.settings, own.model_content) for own in self.setups]
            name += f"+release-{hash_value(plain([stated, self.contents]))[:8]}"
        return Path("results", name)

    @property
    def private(self) -> bool:
        """Only catalog data under seeded noise is taken to be public."""
        return any(setup.own_data or setup.privacy.randomness == "secret" for setup in self.setups)

    @property
    def charges(self) -> bool:
        return any(setup.charges(cell) for setup in self.setups for cell in setup.cells)

    @property
    def drops_unselected(self) -> bool:
        compute = self.study.compute
        return (compute.drop_unselected_weights or compute.drop_analysed_weights) and not self.release

    def sifts(self, setup: Setup) -> bool:
        """Where the best runs are taken one by one, a loser is known before its cell is decided."""
        return self.drops_unselected and setup.settings.selection.policy == "top_runs"

    def drops_analysed(self, setup: Setup) -> bool:
        """A run that is released, or that another task starts from, keeps its weights."""
        needed = setup.release or any(other.public is setup for other in self.setups)
        return self.study.compute.drop_analysed_weights and not needed

    @cached_property
    def contents(self) -> dict[str, dict[str, Any]]:
        """These are the hashes of the data and the corpora, by the folder that each is prepared into."""
        found, data_dir = dict[str, dict[str, Any]](), self.study.data_folder
        for setup in self.task_named.values():
            found |= {setup.data[split]: data_content(files, data_dir) for split, files in setup.sources.splits.items()}
        for setup in self.setups:
            for part, corpus in setup.corpora.items():
                found[f"corpora/{setup.name}/{part}"] = corpus_content(corpus, data_dir)
        return found

    @cached_property
    def constraints(self) -> dict[str, str]:
        """Say what each wildcard may match. Names may hold underscores, so those of tasks and models are listed."""
        models = {setup.name: slug(setup.model.display_name) for setup in self.setups}
        # With the tasks 'a' and 'a_b', the name 'a_b_c' must not be read as the task 'a' with a model 'b_c'.
        tasks = [
            re.escape(task)
            + "".join(
                f"(?!{re.escape(name[len(task) :])}[_/])"
                for name, model in models.items()
                if name.startswith(f"{task}_") and name != f"{task}_{model}"
            )
            for task in self.task_named
        ]
        return {
            "task": "|".join(tasks),
            "model": "|".join(map(re.escape, sorted(set(models.values()), key=len, reverse=True))),
            "strategy": "[^_/]+",
            "epsilon": "(?:eps|noise)[^_/]+",
            "rate": "lr[^_/]+|tuned",
            "seed": r"\d+",
            "variant": "(?:_[^/]+)?",
            "split": "train|validation|test",
            "corpus": "corpus-[^/]+|curve|alignment",
            "weights": "pretrained|random",
            "checkpoint": "[^/]+",
            "plan": "(?:[^_/]+_)?(?:eps|noise)[^/]+",
        }


@dataclass
class Scope:
    """The part of a study that the wildcards of one job name."""

    sweep: Sweep
    wildcards: Wildcards

    def _find(self, known: Mapping[str, Found], pattern: str) -> Found:
        if (name := pattern.format_map(self.wildcards)) not in known:
            raise UserError(f"'{name}' is no part of the study '{self.sweep.study.name}'.")
        return known[name]

    @cached_property
    def setup(self) -> Setup:
        """Without a model among the wildcards, it is one of the task's."""
        if self.wildcards.get("model") is None:
            return self._find(self.sweep.task_named, "{task}")
        return self._find(self.sweep.setup_named, SETUP_NAME)

    @cached_property
    def cell(self) -> Cell:
        return self._find(self.sweep.cell_named, CELL_NAME)

    @cached_property
    def run(self) -> Run:
        return self._find(self.sweep.run_named, RUN_NAME)

    @property
    def variant(self) -> str:
        return self._find({suffix(name): name for name in self.setup.stated.trainings}, "{variant}")
