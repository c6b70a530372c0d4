"""The checks that need the data, a model's configuration or an accountant. They run before any training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, product
from pathlib import Path
from tempfile import TemporaryDirectory

from dpsweep.analysis.probes import query_rows, translation_tuples
from dpsweep.analysis.spent import unentered
from dpsweep.data.sources import corpus_sources
from dpsweep.data.sources.catalog import DATASETS
from dpsweep.data.sources.splits import Source, is_available
from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.models.architecture import WORD_VECTORS, Architecture, stored_architecture
from dpsweep.models.hub import ModelUnavailable, look_up
from dpsweep.pipeline.estimates import Estimates
from dpsweep.pipeline.execute import execute
from dpsweep.pipeline.graph import Graph
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.resources import unusable_gpus
from dpsweep.pipeline.setup import Setup
from dpsweep.pipeline.spending import Spending, refuse_resampling
from dpsweep.pipeline.timing import Timing
from dpsweep.privacy.composition import composed_epsilon
from dpsweep.privacy.ledger import Entry, Total
from dpsweep.privacy.overlap import check_test_apart, share_records
from dpsweep.privacy.statement import Together
from dpsweep.registry import task_kind
from dpsweep.study.automatic import for_records
from dpsweep.study.document import KeyPath
from dpsweep.study.settings import top_layers
from dpsweep.tasks.public import check_apart
from dpsweep.tasks.split import Split, load_task, selection_metric
from dpsweep.training.calibrate import plan_guarantee
from dpsweep.training.run import GUARANTEE, Guarantee
from dpsweep.training.schedule import evaluation_steps, total_steps


@dataclass(frozen=True)
class Planned:
    """What the runs of a task will do with one budget and variant."""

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

    def run(self) -> None:
        refuse_resampling(self.graph, self.graph.root)
        self.remarks |= dict.fromkeys(self._spending.remarks())
        if warning := unusable_gpus(self.graph.study.compute):
            self.remarks[warning] = None
        with TemporaryDirectory() as scratch:
            root = Path(scratch) if self.rehearse else self.graph.root
            shapes = [self._check_model(pairing) for pairing in self.graph.setups]
            prepared, at_hand = self._prepare(root), []
            for pairing, shape in zip(self.graph.setups, shapes, strict=True):
                splits = {split: root / folder for split, folder in pairing.data.items() if folder in prepared}
                records = self._check_data(pairing, splits) if "train" in splits else _catalog_records(pairing)
                evaluations = 1 if records is None else self._plan(pairing, records)
                if shape is not None:
                    self.estimates.add(pairing, shape, evaluations, splits)
                if "train" in splits:
                    at_hand.append((pairing, shape, splits))
            trains = {each: splits["train"] for each, _, splits in at_hand}
            self._check_warm_starts(trains)
            self._check_spending({each: splits for each, _, splits in at_hand})
            for pairing, shape, splits in at_hand:
                try:
                    if self.timing and shape:
                        self.timing.add(pairing, shape, splits)
                except UserError as error:
                    self.remarks[f"Not timed: {error}"] = None

    def _check_warm_starts(self, trains: dict[Setup, Path]) -> None:
        def split(each: Setup) -> Split:
            return Split.load(load_task(each.sources.kind, trains[each]), trains[each])

        for each in trains:
            if each.public in trains:
                with self._blame((*each.pairing.task_keys, "warm_start")):
                    check_apart(split(each.public), split(each))

    def _check_spending(self, at_hand: dict[Setup, dict[str, Path]]) -> None:
        """Fills `totals`: from the ledger too, where the noise is secret and the data is here."""
        people = {
            each: each.account.marks(splits["train"])
            for each, splits in at_hand.items()
            if each.privacy.randomness == "secret" and each.plans
        }
        new: list[Entry] = []
        for each in people:
            new += self._spending.entries(each, people[each], self._guarantees[each])
            new += self._spending.scores(each, at_hand[each]) if "test" in at_hand[each] else ()
        for each in people:
            account, name = each.account, each.pairing.task.name
            with self._blame(each.keys_of("privacy", "total_epsilon"), name):
                after = account.total_with(people[each], new, unentered(account, people[each], self.graph.root))
            self.totals[Together.of(after, account.delta).words(name, seeded=False)] = None
            if account.is_over(after):
                self.remarks[f"In task '{name}', {account.over_words(after)}"] = None
        others = [each for each in self._guarantees if each.plans and each not in people and self.rehearse]
        for name, pairings in groupby(others, lambda each: each.pairing.task.name):
            self.totals[self._own_total(name, list(pairings))] = None

    def _own_total(self, name: str, pairings: list[Setup]) -> str:
        runs = [
            self._guarantees[each][cell.name, each.pairing.likely_variant(run)].plan.mechanism
            for each in pairings
            for cell in each.cells
            for run in cell.runs
            if cell.budget.private
        ]
        delta, seeded = pairings[0].privacy.delta, pairings[0].privacy.randomness == "seeded"
        return Together.of(Total(len(runs), composed_epsilon(runs, delta), cases=[runs]), delta).words(name, seeded)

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
                self.remarks[f"Not checked until it is downloaded: {folder}"] = None
                continue
            execute(job, root)
            prepared.add(folder)
            self.remarks |= dict.fromkeys(read_json(root / folder / "summary.json")["notes"])
        return prepared

    def _architecture(self, each: Setup) -> Architecture | None:
        if each.fetched not in self.pending:
            return stored_architecture(read_json(self.graph.root / each.fetched / "model.json")["architecture"])
        if each.source.vectors:  # Their number is not known before they are read. GloVe's largest is typical.
            return Architecture(WORD_VECTORS, 400_000, 300, 300)
        with self._blame(each.pairing.model_keys):
            try:
                shape, size = look_up(each.source.name, each.source.revision)[0], each.source.dimensions
                return Architecture(WORD_VECTORS, shape.vocabulary, size, size) if size else each.source.kept_of(shape)
            except ModelUnavailable as error:
                if not self.rehearse:
                    raise
                self.remarks[f"Not checked: {error}"] = None
                return None

    def _check_model(self, each: Setup) -> Architecture | None:
        shape, settings, name = self._architecture(each), each.settings, each.pairing.model.display_name
        if shape is None:
            return None
        if task_kind(each.sources.kind).readout == "next_token" and not shape.may_generate:
            problem = f"'{name}' is an encoder, and cannot generate. Choose a decoder such as distilbert/distilgpt2."
            raise self.graph.document.error(each.pairing.model_keys, problem)
        depth, longest = shape.layers, shape.max_length
        wanted: dict[KeyPath, int] = {
            ("strategies",): max(top_layers(cell.strategy) or 0 for cell in each.cells),
            ("compression", "layers"): max(settings.compression.layers) if settings.compression else 0,
            ("retrieval_curve", "layer"): settings.retrieval_curve.layer if settings.retrieval_curve else 0,
            ("alignment", "layer"): settings.alignment.layer if settings.alignment else 0,
        }
        for keys, layers in wanted.items():
            if layers > depth:
                raise self.graph.document.error(each.keys_of(*keys), f"'{name}' has {depth} layers, not {layers}.")
        for strategy in each.strategies if settings.alignment else ():
            if settings.alignment and settings.alignment.layer < _lowest_trained_layer(strategy, depth):
                problem = f"'{strategy}' trains nothing up to this layer. Align a higher one, or train more layers."
                raise self.graph.document.error(each.keys_of("alignment", "layer"), problem)
        if longest is not None and settings.training.max_length > longest:
            problem = f"'{name}' reads at most {longest} subwords. Lower it."
            raise self.graph.document.error(each.keys_of("training", "max_length"), problem)
        return shape

    def _check_data(self, each: Setup, splits: dict[str, Path]) -> int:
        """Returns the number of records."""
        name, influence = each.pairing.task.name, each.settings.influence
        task = load_task(each.sources.kind, splits["train"])
        train = Split.load(task, splits["train"])
        with self._blame(each.keys_of("selection", "metric"), name):
            selection_metric(task, each.settings.selection.metric, each.added_metrics)
        if each.noisy_scores and task.readout == "next_token" and not len(task.to_generate(train.examples)):
            problem = (
                "perplexity has no noisy form, so texts without prompts cannot be scored for a release. Remove it."
            )
            raise self.graph.document.error((*each.pairing.task_keys, "release"), problem)
        if influence:
            with self._blame(each.keys_of("influence"), name):
                translation_tuples(train.examples, influence)
                if held_out := splits.get("test" if "test" in each.data else "validation"):
                    query_rows(Split.load(task, held_out).examples, influence)
        with self._blame(each.keys_of("privacy", "unit"), name):
            records = int(train.records(each.unit).max()) + 1
        self._check_held_out(each, splits)
        return records

    def _check_held_out(self, each: Setup, splits: dict[str, Path]) -> None:
        name = each.pairing.task.name
        if each.noisy_scores and "test" in splits:
            with self._blame((*each.pairing.task_keys, "release"), name):
                check_test_apart(splits["train"], splits["test"], each.unit)
        chosen = any(
            job.charged and "metric" in job.settings and self._spending.will_train(job.folder)
            for job in map(self.graph.jobs.__getitem__, each.runs.values())
        )
        if chosen and "validation" in splits and share_records(splits["train"], splits["validation"], each.unit):
            problem = (
                f"in task '{name}', 'best' would choose a checkpoint on validation rows of people who are also in "
                "training, and epsilon would not hold for them. Keep each person in one split, or write 'keep: last'."
            )
            raise self.graph.document.error(each.keys_of("training", "keep"), problem)

    def _plan(self, each: Setup, records: int) -> int:
        """Returns the most evaluations that a run makes."""
        name, evaluations = each.pairing.task.name, 1
        guarantees = self._guarantees[each] = {}
        for cell, variant in product(each.cells, each.pairing.trainings):
            settings, budget = for_records(each.trainings[cell.strategy][variant], records), cell.budget
            with self._blame(each.keys_of("variants", variant) if variant else each.keys_of("training"), name):
                steps = total_steps(settings, records)
            evaluations = max(evaluations, len(evaluation_steps(settings, records, steps)))
            with self._blame(each.keys_of("epsilons" if budget.epsilon else "noise_multipliers"), name):
                if budget.private and self.rehearse:
                    guarantees[cell.name, variant] = plan_guarantee(budget, settings, each.privacy, records)
                elif budget.private:
                    execute(job := self.graph.jobs[each.plans[cell.name, variant]], self.graph.root)
                    guarantees[cell.name, variant] = Guarantee(**read_json(self.graph.root / job.folder / GUARANTEE))
            guarantee = guarantees.get((cell.name, variant))
            if (planned := Planned(name, budget.name, variant, records, steps, guarantee)) not in self.planned:
                self.planned.append(planned)
        if each.plans and each.privacy.delta * records >= 1:
            self.remarks[f"In task '{name}', delta {each.privacy.delta:g} is not below 1 / {records:,} records."] = None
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


def _catalog_records(each: Setup) -> int | None:
    """The number of records in data that has yet to be downloaded, where the catalog knows it."""
    limit, total = each.pairing.task.limit.get("train"), 0
    for source in each.sources.splits["train"]:
        count = DATASETS[source.dataset].examples("train", source.language) if source.dataset else None
        if count is None or each.unit != "example":
            return None
        total += min(count, limit or count)
    return total
