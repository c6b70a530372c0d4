"""The `judge` stage: what a synthetic copy is worth, by classifiers that are trained on it and tested on real people.

It reads real rows without a mechanism, so its results are for the owner. They change no synthetic row.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from dpsweep.analysis.rows import write_rows
from dpsweep.analysis.tfidf import tfidf
from dpsweep.files import read_json, write_json
from dpsweep.metrics.variety import variety
from dpsweep.models.source import ModelSource
from dpsweep.study.automatic import for_strategy
from dpsweep.study.grid import Budget
from dpsweep.study.model import NO_LANGUAGE, Compute
from dpsweep.study.settings import Privacy, StatedTraining
from dpsweep.tasks.encode import encode
from dpsweep.tasks.kinds.synthesis import UNLABELLED
from dpsweep.tasks.split import MEAN
from dpsweep.training.calibrate import calibrate
from dpsweep.training.run import Choice, read_run
from dpsweep.training.synthesize import ROWS
from dpsweep.training.train import Folders, Local, RunSettings, train

REAL, PRIVATE, SYNTHETIC, UNTUNED = "real rows", "private classifier", "synthetic copy", "untuned model"
_KIND, _STRATEGY = "classification", "head"
# A linear head on mean features. It gets no names of labels, which would do the rows' work for them.
_RECIPE = StatedTraining(
    optimizer="auto", batch_size="auto", steps="auto", evaluate_every=10**6, dropout=0, pooling="mean",
    feature_length=8, centring=0.03, head_start="zero", max_length=256,
)  # fmt: skip


@dataclass
class _Bench:
    """It runs the stages of a classifier's study in `scratch`, where the real held-out rows serve as validation."""

    scratch: Path
    summary: dict[str, object]
    model: Path
    local: Local

    def _folder(self, *parts: str) -> Path:
        (folder := self.scratch.joinpath(*parts)).mkdir(parents=True)
        return folder

    def add(self, name: str, rows: pd.DataFrame) -> None:
        data, columns = self._folder("data", name), ["id", "language", "translation", "group", "text", "text_pair"]
        rows = rows.reindex(columns=[*columns, "label"]).astype(dict.fromkeys(columns, object))
        rows.assign(id=list(map(str, range(len(rows)))), language=NO_LANGUAGE).to_parquet(data / "examples.parquet")
        write_json(data / "summary.json", self.summary)
        encode(kind=_KIND, windows=_RECIPE, train=data, data=data, model=self.model, out=self._folder("encoded", name))

    def _splits(self, stage: str, name: str) -> dict[str, Path]:
        return {"train": self.scratch / stage / name, "validation": self.scratch / stage / "held_out"}

    def scores(self, name: str, budget: Budget | None = None, privacy: Privacy | None = None) -> dict[str, float]:
        """The private classifier is thrown away, so its noise is seeded and it is not charged to the ledger."""
        stated, data, plans = for_strategy(_RECIPE, _KIND, _STRATEGY, False), self._splits("data", name), {}
        if budget and privacy:
            plans[""], seeded = self._folder("plan"), privacy.model_copy(update={"randomness": "seeded"})
            calibrate(kind=_KIND, budget=budget, settings=stated, privacy=seeded, train=data["train"], out=plans[""])
        choice, unit = Choice(learning_rate="auto", variant=""), (privacy and privacy.unit) or "example"
        settings = RunSettings(kind=_KIND, strategy=_STRATEGY, seed=1, unit=unit, variants={"": stated}, choice=choice)
        inputs = Folders(model=self.model, data=data, encoded=self._splits("encoded", name), plans=plans)
        train(
            settings=settings,
            inputs=inputs,
            local=self.local,
            out=(out := self._folder("private" if plans else "plain", name)),
        )
        found = read_run(out).kept_scores[MEAN]
        return {metric: found[metric] for metric in ("accuracy", "macro_f1")}

    def by_word_counts(self, name: str) -> dict[str, float]:
        tfidf(kind=_KIND, data=self._splits("data", name), out=(out := self._folder("tfidf", name)))
        found = pd.read_parquet(out / "baselines.parquet").set_index(["language", "metric"])["value"]
        return {"tfidf_accuracy": found[MEAN, "accuracy"]}


def judge(
    *,
    epsilon: float | None,
    privacy: Privacy,
    source: ModelSource,
    compute: Compute,
    model: Path,
    data: dict[str, Path],
    run: Path,
    synthetic: Path,
    untuned: Path,
    out: Path,
) -> None:
    """`model` is the classifier's encoder. `data` holds the real `train` and `held_out` splits."""
    real, held_out = (pd.read_parquet(data[split] / "examples.parquet") for split in ("train", "held_out"))
    real, guarantee = real[real["label"] != UNLABELLED], read_run(run).guarantee
    sources = {REAL: real, SYNTHETIC: pd.read_parquet(synthetic / ROWS), UNTUNED: pd.read_parquet(untuned / ROWS)}
    local, found = Local(source=source, compute=compute.model_copy(update={"replicas": 1})), {}
    texts = real["text"].tolist()
    with TemporaryDirectory(dir=out) as scratch:
        bench = _Bench(Path(scratch), read_json(data["train"] / "summary.json"), model, local)
        bench.add("held_out", held_out)
        for name, rows in (item for item in sources.items() if len(item[1])):
            bench.add(name, rows)
            found[name] = bench.scores(name) | bench.by_word_counts(name) | variety(rows["text"].tolist(), texts)
        # Real people repeat each other too, which the held-out rows show.
        found[REAL]["copied"] = variety(held_out["text"].tolist(), texts)["copied"]
        if guarantee:
            found[PRIVATE] = bench.scores(REAL, Budget(epsilon=epsilon or guarantee.epsilon_spent), privacy)
    scores = ((name, *score) for name in (REAL, PRIVATE, SYNTHETIC, UNTUNED) for score in found.get(name, {}).items())
    write_rows(out, {"synthesis": [{"source": name, "metric": key, "value": value} for name, key, value in scores]})
