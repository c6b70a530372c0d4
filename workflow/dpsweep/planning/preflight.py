"""The checks that need the data, a model's configuration or an accountant. They run before any training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dpsweep.analysis.probes import query_rows, translation_tuples
from dpsweep.analysis.spent import unentered
from dpsweep.data.notes import read_notes
from dpsweep.data.sources import corpus_sources
from dpsweep.data.sources.catalog import DATASETS
from dpsweep.data.sources.splits import Source, is_available
from dpsweep.engine.job import Job
from dpsweep.engine.reasons import CONTENT_CHANGED, SETTINGS_CHANGED
from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.models.architecture import WORD_VECTORS, Architecture, stored_architecture
from dpsweep.models.source import ModelUnavailable, look_up
from dpsweep.planning.estimates import Estimates
from dpsweep.planning.graph import Graph, make_here
from dpsweep.planning.resources import unusable_gpus
from dpsweep.planning.spending import Spending, refuse_replacing, refuse_resampling
from dpsweep.planning.timing import Timing
from dpsweep.privacy.entries import Entry
from dpsweep.privacy.ledger import OverBudget
from dpsweep.privacy.overlap import check_public_apart, check_test_apart, share_records
from dpsweep.privacy.statement import Together
from dpsweep.privacy.totals import Total, total
from dpsweep.provenance import Provenance
from dpsweep.registry import task_kind
from dpsweep.study.automatic import for_records
from dpsweep.study.document import KeyPath
from dpsweep.study.settings import top_layers
from dpsweep.sweep.setup import Setup
from dpsweep.tasks.split import Split, load_task, selection_metric
from dpsweep.training.calibrate import SecretPlanner, plan_guarantee
from dpsweep.training.run import GUARANTEE, Guarantee
from dpsweep.training.schedule import evaluation_steps, total_steps
from dpsweep.training.terms import election_of

MADE_HERE = ("prepare", "prepare_corpus", "calibrate")


@dataclass(frozen=True)
class Planned:
    """This says what the runs of a task will do with one budget and variant."""

    task: str
    budget: str
    variant: str
    records: int
    steps: int
    guarantee: Guarantee | None


@dataclass
class Preflight:
    """With `rehearse`, no data or weights are downloaded, and the results stay untouched."""

    graph: Graph
    pending: dict[str, str]
    rehearse: bool
    timing: Timing | None = None
    planned: list[Planned] = field(default_factory=list)
    remarks: dict[str, None] = field(default_factory=dict)
    totals: dict[str, None] = field(default_factory=dict)
    _guarantees: dict[Setup, dict[tuple[str, str], Guarantee]] = field(default_factory=dict)

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.graph, self.pending)

    @cached_property
    def _spending(self) -> Spending:
        return Spending(self.graph.jobs, self.pending, self.graph.root)

    def note(self, *remarks: str | None) -> None:
        self.remarks |= dict.fromkeys(filter(None, remarks))

    def run(self) -> None:
        refuse_resampling(self.graph, self.graph.root)
        for setup in self.graph.setups:
            if setup.release and any(map(self._replaces, (*setup.runs.values(), setup.data["test"]))):
                refuse_replacing(setup, self.graph.root, self._spending.changes(setup))
        self.note(*self._spending.remarks(), unusable_gpus(self.graph.study.compute))
        with TemporaryDirectory() as scratch:
            root = Path(scratch) if self._aside else self.graph.root
            shapes = [self._check_model(setup) for setup in self.graph.setups]
            prepared, at_hand = self._prepare(root), {}
            for setup, shape in zip(self.graph.setups, shapes, strict=True):
                splits = {split: root / folder for split, folder in setup.data.items() if folder in prepared}
                records = self._check_data(setup, splits) if "train" in splits else _catalog_records(setup)
                evaluations = 1 if records is None else self._plan(setup, records)
                if shape is not None:
                    self.estimates.add(setup, shape, evaluations, splits)
                if "train" in splits:
                    at_hand[setup] = splits
            self._check_warm_starts(at_hand)
            self._check_spending(at_hand)
            for setup, shape in zip(self.graph.setups, shapes, strict=True):
                try:
                    if self.timing and shape and setup in at_hand:
                        self.timing.add(setup, shape, at_hand[setup])
                except UserError as error:
                    self.note(f"Not timed: {error}")

    def _replaces(self, folder: str) -> bool:
        if self.graph.jobs[folder].trains:
            return self._spending.will_train(folder)
        return self.pending.get(folder, "").startswith((CONTENT_CHANGED, SETTINGS_CHANGED))

    @cached_property
    def _aside(self) -> bool:
        """Say whether to work in a scratch folder. A launch that is refused must have replaced no result."""
        made_here = (folder for folder in self.pending if self.graph.jobs[folder].stage in MADE_HERE)
        return self.rehearse or any(Provenance.read(self.graph.root / folder) for folder in made_here)

    def _check_warm_starts(self, at_hand: dict[Setup, dict[str, Path]]) -> None:
        for setup, splits in at_hand.items():
            if setup.public and setup.public in at_hand:
                with self._blame((*setup.task_keys, "warm_start")):
                    for private in splits.values():
                        check_public_apart(at_hand[setup.public]["train"], private)

    def _check_spending(self, at_hand: dict[Setup, dict[str, Path]]) -> None:
        """Fill `totals`: from the ledger too, where the noise is secret and the data is here."""
        people = {
            setup: setup.account.people(splits["train"])
            for setup, splits in at_hand.items()
            if setup.privacy.randomness == "secret" and setup.plans
        }
        new: dict[Setup, list[Entry]] = {}
        for setup in people:
            new[setup] = [*self._spending.entries(setup, people[setup], guarantees := self._guarantees[setup])]
            if setup.release and "test" in at_hand[setup]:
                new[setup] += self._spending.scores(setup, at_hand[setup], *guarantees.values())
        for setup in people:
            account, name = setup.account, setup.task.name
            beside = [entry for other in new for entry in new[other] if other.release or not setup.release]
            missing = unentered(account, people[setup], self.graph.root)
            try:
                after = account.check(people[setup], beside, missing)
            except OverBudget as refusal:
                raise self._over_budget(setup, refusal) from None
            self.totals[Together.of(after).words(name, "release" if setup.release else "sweep")] = None
            if account.is_over(after) and not setup.release:
                self.note(f"In task '{name}', {account.over_words(after)}")
            self.note(account.question_about_ids(people[setup], missing))
        others = [setup for setup in self._guarantees if setup.plans and setup not in people and self.rehearse]
        # Seeded runs on the catalog's public data have nobody to protect.
        others = [setup for setup in others if setup.own_data or setup.privacy.randomness == "secret"]
        for name, setups in groupby(others, lambda setup: setup.task.name):
            self.totals[self._own_total(name, list(setups))] = None

    def _over_budget(self, setup: Setup, refusal: OverBudget) -> UserError:
        problem = f"in task '{setup.task.name}', {refusal}"
        if changes := self._spending.changes(setup):
            problem += f"\nChanged since the finished runs: {'; '.join(changes)}. Undo that, and they stay as they are."
        if self.graph.release:
            return UserError(f"Nothing was trained: {problem}")
        keys = (*setup.task_keys, "release") if setup.release else setup.keys_of("privacy", "total_epsilon")
        return self.graph.document.error(keys, problem)

    def _own_total(self, name: str, setups: list[Setup]) -> str:
        """Give the total of seeded runs, or of runs whose data is not here yet."""
        runs = [
            self._guarantees[setup][cell.name, setup.stated.likely_variant(run)].plan.mechanisms
            for setup in setups
            for cell in setup.cells
            for run in cell.runs
            if cell.budget.private
        ]
        delta = setups[0].privacy.delta
        if setups[0].privacy.randomness == "seeded":
            return Together.of(Total.of_fixed(runs, delta)).words(name, "seeded")
        entries = [Entry(id="-", study="", run="", marks=[], unit="", mechanisms=run) for run in runs]
        return Together.of(total(entries, delta)).words(name, "sweep")

    @contextmanager
    def _blame(self, keys: KeyPath, task: str | None = None) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise self.graph.document.error(keys, f"in task '{task}', {error}" if task else str(error)) from None

    def _prepare(self, root: Path) -> set[str]:
        prepared: set[str] = set()
        for folder, job in self.graph.jobs.items():
            if not job.stage.startswith("prepare"):
                continue
            if self.rehearse and not (_at_hand(job) and prepared.issuperset(job.needs)):
                self.note(f"Not checked until it is downloaded: {folder}")
                continue
            make_here([job], root)
            prepared.add(folder)
            self.note(*read_notes(root / folder))
        return prepared

    def _architecture(self, setup: Setup) -> Architecture | None:
        if setup.fetched not in self.pending:
            return stored_architecture(read_json(self.graph.root / setup.fetched / "model.json")["architecture"])
        if setup.source.vectors:  # Their number is not known before they are read. GloVe's largest is typical.
            return Architecture(WORD_VECTORS, 400_000, 300, 300)
        with self._blame(setup.model_keys):
            try:
                shape, size = look_up(setup.source.name, setup.source.revision)[0], setup.source.dimensions
                return Architecture(WORD_VECTORS, shape.vocabulary, size, size) if size else setup.source.kept_of(shape)
            except ModelUnavailable as error:
                if not self.rehearse:
                    raise
                self.note(f"Not checked: {error}")
                return None

    def _check_model(self, setup: Setup) -> Architecture | None:
        shape, settings, name = self._architecture(setup), setup.settings, setup.model.display_name
        if shape is None:
            return None
        if task_kind(setup.kind).generates and not shape.may_generate:
            problem = f"'{name}' is an encoder, and cannot generate. Choose a decoder such as distilbert/distilgpt2."
            raise self.graph.document.error(setup.model_keys, problem)
        depth, longest = shape.layers, shape.max_length
        wanted: dict[KeyPath, int] = {
            ("strategies",): max(top_layers(cell.strategy) or 0 for cell in setup.cells),
            ("compression", "layers"): max(settings.compression.layers) if settings.compression else 0,
            ("retrieval_curve", "layer"): settings.retrieval_curve.layer if settings.retrieval_curve else 0,
            ("alignment", "layer"): settings.alignment.layer if settings.alignment else 0,
        }
        for keys, layers in wanted.items():
            if layers > depth:
                raise self.graph.document.error(setup.keys_of(*keys), f"'{name}' has {depth} layers, not {layers}.")
        for strategy in setup.strategies:
            if settings.alignment and settings.alignment.layer < _lowest_trained_layer(strategy, depth):
                problem = f"'{strategy}' trains nothing up to this layer. Align a higher one, or train more layers."
                raise self.graph.document.error(setup.keys_of("alignment", "layer"), problem)
        if longest is not None and settings.training.max_length > longest:
            problem = f"'{name}' reads at most {longest} subwords. Lower it."
            raise self.graph.document.error(setup.keys_of("training", "max_length"), problem)
        return shape

    def _check_data(self, setup: Setup, splits: dict[str, Path]) -> int:
        """Return the number of records."""
        name, influence = setup.task.name, setup.settings.influence
        task = load_task(setup.kind, splits["train"])
        train = Split.load(task, splits["train"])
        with self._blame(setup.keys_of("selection", "metric"), name):
            selection_metric(task, setup.settings.selection.metric, setup.added_metrics)
        if influence:
            with self._blame(setup.keys_of("influence"), name):
                translation_tuples(train.examples, influence)
                if held_out := splits.get("test" if "test" in setup.data else "validation"):
                    query_rows(Split.load(task, held_out).examples, influence)
        with self._blame(setup.keys_of("privacy", "unit"), name):
            owners = train.records(setup.unit)
        self._check_held_out(setup, splits)
        self._check_labels(setup, train, owners)
        return int(owners.max()) + 1

    def _check_labels(self, setup: Setup, train: Split, owners: np.ndarray) -> None:
        """Tell the owner which labels the noisy threshold is likely to drop, before anything is trained."""
        to_train = (cell for cell in setup.cells if any(setup.runs[run.name] in self.pending for run in cell.runs))
        cells = {cell.budget.name: cell for cell in to_train if (secret := setup.secret(cell)) and secret.elects}
        election = election_of(train, owners, setup.unit) if cells else None
        for cell in cells.values():
            secret, stated = setup.secret(cell), next(iter(setup.trainings[cell.strategy].values()))
            mechanism = secret and SecretPlanner(secret, stated, setup.privacy.delta, setup.unit).election
            assert election and mechanism
            kept = train.task.keeping(election.likely(mechanism))
            if not (dropped := [label for label in election.votes if label not in kept.labels]):
                continue
            shown = ", ".join(map(repr, dropped[:5])) + f" and {len(dropped) - 5:,} more" * (len(dropped) > 5)
            said = (
                f"at {cell.budget.name}, a label needs the votes of about {election.threshold(mechanism):.0f} people "
                f"to pass the noisy threshold, and a person with several labels gives each only a part. Likely to "
                f"fall out: {shown}. If the list of labels could be public, list them under 'labels' and declare it "
                "with 'public_labels: true', or with --public-labels on `dpsweep release`."
            )
            if setup.release and not kept.has_enough_labels:
                raise self.graph.document.error((*setup.task_keys, "labels"), f"too few would be left: {said}")
            self.note(f"In task '{setup.task.name}', {said}")

    def _check_held_out(self, setup: Setup, splits: dict[str, Path]) -> None:
        name = setup.task.name
        if setup.noisy_scores and "test" in splits:
            with self._blame((*setup.task_keys, "release"), name):
                check_test_apart(splits["train"], splits["test"], setup.unit)
        chosen = any(
            job.charged and "metric" in job.settings and self._spending.will_train(job.folder)
            for job in map(self.graph.jobs.__getitem__, setup.runs.values())
        )
        if chosen and "validation" in splits and share_records(splits["train"], splits["validation"], setup.unit):
            problem = (
                f"in task '{name}', 'best' would choose a checkpoint on validation rows of people who are also in "
                "training, and epsilon would not hold for them. Keep each person in one split, or write 'keep: last'."
            )
            raise self.graph.document.error(setup.keys_of("training", "keep"), problem)

    def _plan(self, setup: Setup, records: int) -> int:
        """Return the most evaluations that a run makes."""
        name, evaluations = setup.task.name, 1
        guarantees = self._guarantees[setup] = {}
        for cell, variant in product(setup.cells, setup.stated.trainings):
            settings, budget = for_records(setup.trainings[cell.strategy][variant], records), cell.budget
            with self._blame(setup.keys_of("variants", variant) if variant else setup.keys_of("training"), name):
                steps = total_steps(settings, records)
            evaluations = max(evaluations, len(evaluation_steps(settings, records, steps)))
            with self._blame(setup.keys_of("epsilons" if budget.epsilon else "noise_multipliers"), name):
                if (secret := setup.secret(cell)) or (budget.private and self._aside):
                    stated = setup.trainings[cell.strategy][variant]
                    guarantees[cell.name, variant] = plan_guarantee(budget, stated, setup.privacy, records, secret)
                elif budget.private:
                    make_here([job := self.graph.jobs[setup.plans[cell.name, variant]]], self.graph.root)
                    guarantees[cell.name, variant] = Guarantee(**read_json(self.graph.root / job.folder / GUARANTEE))
            guarantee = guarantees.get((cell.name, variant))
            if (planned := Planned(name, budget.name, variant, records, steps, guarantee)) not in self.planned:
                self.planned.append(planned)
        if setup.plans and setup.privacy.delta * records >= 1:
            self.note(f"In task '{name}', delta {setup.privacy.delta:g} is not below 1 / {records:,} records.")
        return evaluations


def _lowest_trained_layer(strategy: str, depth: int) -> int:
    """0 is the embeddings, and one above `depth` is none."""
    trained = {"full": depth + 1, "bias": depth + 1, "encoder": depth, "lora": depth}
    return depth + 1 - trained.get(strategy, top_layers(strategy) or 0)


def _at_hand(job: Job) -> bool:
    folder = Path(job.local["data_dir"])
    if "source" in job.local:
        return corpus_sources.is_available(corpus_sources.CorpusSource(**job.local["source"]), folder)
    return all(is_available(Source(**source), folder) for source in job.local["sources"])


def _catalog_records(setup: Setup) -> int | None:
    """Give the number of records in data that has yet to be downloaded, where the catalog knows it."""
    limit, records = setup.task.limit.get("train"), 0
    for source in setup.sources.splits["train"]:
        count = DATASETS[source.dataset].examples("train", source.language) if source.dataset else None
        if count is None or setup.unit != "example":
            return None
        records += min(count, limit or count)
    return records
