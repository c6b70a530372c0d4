"""One task with one model: its data, its settings for each stage, and the folders of its results."""

import shlex
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Self

from dpsweep.data.columns import plain
from dpsweep.data.sources.corpus_sources import CorpusSource
from dpsweep.errors import UserError, suggest
from dpsweep.files import hash_value
from dpsweep.models.source import ModelSource
from dpsweep.privacy.ledger import Account
from dpsweep.registry import OWN_KINDS, load_plugins, task_kind
from dpsweep.study.automatic import for_strategy
from dpsweep.study.checks import check_release, check_setup
from dpsweep.study.document import Document, KeyPath
from dpsweep.study.grid import Cell
from dpsweep.study.model import BILSTM, Study
from dpsweep.study.names import slug
from dpsweep.study.settings import Corpus, StatedTraining, Windows
from dpsweep.sweep.sources import corpus_source, model_content, model_source, task_sources
from dpsweep.training.calibrate import Secret

# Marks a secret run whose training rows `limit` chose by record, which version 0.1 could not.
BY_RECORD = {"limit_by": "record"}
_IN_THE_PLAN = {"epochs", "steps", "batch_size", "clip_norm", "centring", "balancing", "label_counts", "label_centres"}


class Setup:
    """`earlier` are those that the study lists before it. Folders are given from the results folder."""

    def __init__(self, study: Study, document: Document, cells: list[Cell], earlier: list[Self], file: str) -> None:
        self.study, self.document, self.cells, self._file = study, document, cells, file
        self.stated = stated = cells[0].setup
        self.name, self.task, self.model, self.settings = stated.name, stated.task, stated.model, stated.settings
        self.task_keys, self.model_keys, task = stated.task_keys, stated.model_keys, stated.task
        try:
            self.plugins = load_plugins(study.plugins)
        except UserError as error:
            raise document.error(("plugins",), str(error)) from None
        kinds = [*OWN_KINDS, *(kind for plugin in self.plugins for kind in plugin.kinds)]
        secret = self.settings.privacy.randomness == "secret" and any(cell.budget.private for cell in cells)
        self.sources = task_sources(task, self.task_keys, document, kinds, secret)
        self.kind = self.sources.kind
        self._check_metric()
        self.strategies = list(dict.fromkeys(cell.strategy for cell in cells))
        check_setup(self.stated, self.kind, self.strategies, document)
        if task.release:
            check_release(self.stated, cells, self.sources.splits, document)
        reader = self.windows.get("features") == "mixed" and not task_kind(self.kind).labels_words
        self.source = model_source(self.model, study.data_folder, reader)
        self.source.generates = task_kind(self.kind).generates
        self.unit = self.settings.privacy.unit or ("group" if "group" in task.columns else "example")
        self.privacy = self.settings.privacy.model_copy(update={"unit": self.unit})
        try:
            self.model_content = model_content(self.source)
        except UserError as error:
            raise document.error(self.model_keys, str(error)) from None
        self.fetched = _fetched(self.source)
        self.public = self._public_task(earlier) if task.warm_start else None
        self.corpora = dict(self._corpora())
        self.data = {split: f"data/{slug(task.name)}/{split}" for split in self.sources.splits}
        self.encoded = {split: f"encoded/{self.name}/{split}" for split in self.data}
        self.runs = {run.name: f"runs/{run.name}/train" for cell in cells for run in cell.runs}
        writes_rows = task_kind(self.kind).draws_labels
        self.samples = {name: f"runs/{name}/synthesize" for name in self.runs if writes_rows}
        # This encoder chooses synthetic rows, and its classifiers judge them.
        self.judge = ModelSource(name=task.synthesis.judge, generates=False, data_dir=study.data_folder)
        self.judge_fetched = _fetched(self.judge) if writes_rows else None
        self.judged = writes_rows and self.settings.references
        self.chooses_rows = writes_rows and any(training.label_centres for training in stated.trainings.values())
        self.noisy_scores = f"runs/{next(iter(self.runs))}/noisy_scores" if task.release else None
        self.release = f"release/{slug(task.name)}" if task.release else None
        self.plans = {
            (cell.name, variant): self._plan_folder(cell, variant)
            for cell, variant in product(cells, self.stated.trainings)
            if cell.budget.private
        }

    def keys_of(self, *keys: str | int) -> KeyPath:
        return self.stated.keys_of(self.document, *keys)

    @cached_property
    def added_metrics(self) -> list[str]:
        """These are the metrics that the study's plug-ins give this kind of task."""
        added = {name: metric for plugin in self.plugins for name, metric in plugin.metrics.items()}
        return sorted(name for name, metric in added.items() if self.kind in metric.kinds)

    @property
    def metrics_of_added_kind(self) -> list[str]:
        return [] if self.kind in OWN_KINDS else [metric.name for metric in task_kind(self.kind).described]

    @property
    def selects_by_added_metric(self) -> bool:
        return self.settings.selection.metric in self.added_metrics

    def _check_metric(self) -> None:
        known = [*(metric.name for metric in task_kind(self.kind).described), *self.added_metrics]
        if (metric := self.settings.selection.metric) and metric not in known:
            problem = f"in task '{self.task.name}', this task has no metric '{metric}'. {suggest(metric, known)}"
            raise self.document.error(self.keys_of("selection", "metric"), problem)

    @cached_property
    def trainings(self) -> dict[str, dict[str, StatedTraining]]:
        """These are the settings by strategy and variant. The model at epsilon 0 is read as `head` would."""
        kind, bilstm, stated = self.kind, self.model.name == BILSTM, self.stated.trainings
        return {
            strategy: {name: for_strategy(training, kind, strategy, bilstm) for name, training in stated.items()}
            for strategy in (*self.strategies, "head")
        }

    @property
    def windows(self) -> dict[str, Any]:
        """These say how the examples are encoded. All variants share them."""
        return next(iter(self.trainings["head"].values())).model_dump(include=set(Windows.model_fields))

    def in_the_plan(self, cell: Cell, variant: str) -> dict[str, Any]:
        return self.trainings[cell.strategy][variant].model_dump(include=_IN_THE_PLAN)

    def _plan_folder(self, cell: Cell, variant: str) -> str:
        """Strategies share a plan, unless the settings mean something else for one of them."""
        shared = self.in_the_plan(cell, variant) == self.stated.trainings[variant].model_dump(include=_IN_THE_PLAN)
        return f"plans/{f'{self.name}_{cell.budget.name}' if shared else cell.name}{suffix(variant)}"

    def charges(self, cell: Cell) -> bool:
        return cell.budget.private and self.privacy.randomness == "secret"

    def secret(self, cell: Cell) -> Secret | None:
        """Give what the cell's runs plan by, if they are secret. The labels of the catalog's data are public."""
        if not self.charges(cell):
            return None
        task = self.task
        has_labels = task_kind(self.kind).most_labels(self.unit) != 0
        elects = has_labels and self.own_data and not task.public_labels
        return Secret(budget=cell.budget, elects=elects, labels=task.labels if task.public_labels else None)

    @property
    def own_data(self) -> bool:
        return any(source.dataset is None for sources in self.sources.splits.values() for source in sources)

    @property
    def references(self) -> list[str]:
        """The BiLSTM has no pretrained layers to read the label names with."""
        offered = (*task_kind(self.kind).references, *["epsilon_0"] * self.model.head) * self.settings.references
        return [name for name in offered if name == "tfidf" or self.model.name != BILSTM]

    @property
    def limit_by(self) -> str | None:
        """Say how `limit` chooses among the user's own training rows. The catalog's are public, and never change."""
        own = any(source.dataset is None for source in self.sources.splits["train"])
        return self.task.limit_by if own and "train" in self.task.limit else None

    @cached_property
    def account(self) -> Account:
        privacy = self.privacy
        places = [source.hub.repository if source.hub else source.path for source in self.sources.splits["train"]]
        return Account(
            folder=self.study.compute.ledger_dir,
            study=self.study.name,
            names=[str(place) for place in places if place] + [f"name:{privacy.data_set}"] * bool(privacy.data_set),
            unit=f"group '{plain(self.task.columns['group'])}'" if self.unit == "group" else self.unit,
            delta=privacy.delta,
            total_epsilon=privacy.total_epsilon,
            release=self.task.release,
            file=shlex.quote(self._file),
        )

    @property
    def analysed(self) -> dict[str, str]:
        """These are the encoded corpora on which compression is measured, by their names."""
        corpora = self.settings.compression.corpora or [] if self.settings.compression else []
        return {corpus.name: f"encoded/{self.name}/corpus-{slug(corpus.name)}" for corpus in corpora}

    def stays_pretrained(self, cell: Cell) -> bool:
        """Say whether the encoder of the cell's runs is the pretrained one, whose compression is measured anyway."""
        return cell.strategy in ("head", "lstm-head") and not self.public

    def _corpora(self) -> list[tuple[str, CorpusSource]]:
        """Give each corpus after the last part of its folder."""
        settings, named = self.settings, dict[str, tuple[Corpus, KeyPath]]()
        for index, corpus in enumerate(settings.compression.corpora or () if settings.compression else ()):
            named[f"corpus-{slug(corpus.name)}"] = corpus, ("compression", "corpora", index)
        if settings.retrieval_curve:
            named["curve"] = settings.retrieval_curve.corpus, ("retrieval_curve", "corpus")
        if settings.alignment:
            named["alignment"] = settings.alignment.corpus, ("alignment", "corpus")
        train = self.sources.splits["train"]
        return [
            (part, corpus_source(corpus, train, self.keys_of(*keys), self.document))
            for part, (corpus, keys) in named.items()
        ]

    def _public_task(self, earlier: list[Self]) -> Self:
        """Find the same model on the task that `warm_start` names."""
        task, model = self.task, self.model
        others = [setup for setup in earlier if setup.task is not task]
        named = [setup for setup in others if setup.task.name == task.warm_start]
        public = next((setup for setup in named if setup.fetched == self.fetched), None)
        if not named:
            problem = f"no earlier task is named '{task.warm_start}'. List the public task first."
            if others:
                problem += f" {suggest(str(task.warm_start), [setup.task.name for setup in others])}"
        elif public is None:
            problem = f"'{task.warm_start}' does not train '{model.display_name}'. Give both tasks that model."
        elif public.public:
            problem = f"'{task.warm_start}' has a warm start of its own. Start from one public task."
        elif len(public.cells) > 1 or public.cells[0].budget.private:
            problem = f"'{task.warm_start}' is public, so give it one strategy and 'epsilons: [inf]'."
        elif model.name == BILSTM or public.strategies == ["lstm-head"]:
            problem = "a BiLSTM cannot be carried over. Choose another model or strategy."
        else:
            return public
        raise self.document.error((*self.task_keys, "warm_start"), problem)


def _fetched(source: ModelSource) -> str:
    return f"models/{slug(Path(source.name).name)}-{hash_value(model_content(source))[:8]}"


def suffix(variant: str) -> str:
    """Give what a variant adds to a name."""
    return f"_{slug(variant)}" if variant else ""
