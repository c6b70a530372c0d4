"""A finished run, opened from its results folder alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from dpsweep.data.columns import inputs_of
from dpsweep.errors import UserError, suggest
from dpsweep.exports.model import Model
from dpsweep.files import read_json
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.provenance import LOCAL, Provenance
from dpsweep.study.model import Compute
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.centres import Centres
from dpsweep.training.evaluate import trained_network
from dpsweep.training.run import DROPPED, RECORD, RunRecord, read_run
from dpsweep.training.synthesize import ROWS


@dataclass
class Finished:
    root: Path
    name: str

    @classmethod
    def find(cls, run: str) -> Self:
        """Find a run by its folder, or by its name among the results under the current folder."""
        path = Path(run).expanduser().resolve()
        found = [place for place in (path / "train", path) if (place / RECORD).is_file()]
        if not found:
            known = [file.parent for file in sorted(Path("results").glob(f"*/runs/*/train/{RECORD}"))]
            found = [place for place in known if place.parent.name == run and "+" not in place.parts[1]]
            if not found:
                names = [place.parent.name for place in known]
                advice = suggest(run, names[:2000])[:500] if names else "Give its folder, results/<study>/runs/<run>."
                raise UserError(f"'{run}' is no finished run. {advice}")
        if len(found) > 1:
            raise UserError(f"Several studies have a run '{run}'. Give its folder, such as {found[0].parent}.")
        return cls(found[0].parents[2], found[0].parent.name)

    @property
    def folder(self) -> Path:
        return self.root / "runs" / self.name / "train"

    @cached_property
    def record(self) -> RunRecord:
        Provenance.checked(self.folder)
        return read_run(self.folder)

    def _input(self, *keys: str) -> Path:
        """Give a folder that training read, if it is still as it was then."""
        provenance = Provenance.checked(self.folder)
        name: Any
        digest: Any
        name, digest = provenance.folders, provenance.inputs
        for key in keys:
            name, digest = name[key], digest[key]
        if Provenance.checked(self.root / name).result != digest:
            raise UserError(f"{self.root / name} has changed since '{self.name}' was trained. Run the study again.")
        return self.root / name

    @cached_property
    def train(self) -> Path:
        """This is the prepared training split."""
        return self._input("data", "train")

    @cached_property
    def pretrained(self) -> Pretrained:
        local = read_json((folder := self._input("model")) / LOCAL)
        cache = Path(local["cache_dir"])
        return Pretrained(folder, ModelSource(**local["source"]), cache if cache.is_dir() else Compute().cache_dir)

    def synthetic_rows(self) -> pd.DataFrame:
        folder = self.folder.with_name("synthesize")
        made = Provenance.read(folder)
        if made is None or made.inputs["run"] != Provenance.checked(self.folder).result:
            raise UserError(f"'{self.name}' has not written its rows yet. Finish the study with `dpsweep run`.")
        Provenance.checked(folder)
        return pd.read_parquet(folder / ROWS)

    def model(self) -> Model:
        if self.record.status != "done":
            raise UserError(f"'{self.name}' left no model ({self.record.status}). Choose a selected run from runs.csv.")
        if (self.folder / DROPPED).exists():
            raise UserError(f"The weights of '{self.name}' were dropped to save disk. Choose a run that has them.")
        task, network = trained_network(self.pretrained, self.train, self.folder)
        named = Provenance.checked(self.train).settings["columns"]
        roles = (*inputs_of(self.record.kind), *["label"] * task.draws_labels)
        columns = {role: name for role, name in named.items() if role in roles}
        return Model(
            self.record.kind,
            replace(task, prepared=None),
            self.record.settings,
            columns,
            Tokenizer(self.pretrained.folder),
            network,
            Centres.of(self.folder),
        )
