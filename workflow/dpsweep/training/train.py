"""The `train` stage. Test data is none of its inputs."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import save_file

from dpsweep.data.values import person_id
from dpsweep.files import read_json, write_json
from dpsweep.models.network import Network
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained, save_trained
from dpsweep.privacy.ledger import Account
from dpsweep.registry import load_plugins, loaded_plugins
from dpsweep.study.model import Compute
from dpsweep.study.settings import Alignment, StatedTraining, Training
from dpsweep.tasks.inputs import Inputs, Records
from dpsweep.tasks.split import MEAN, Split, load_task, selection_metric
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training import run
from dpsweep.training.alignment import Aligner
from dpsweep.training.balance import balance
from dpsweep.training.calibrate import Secret
from dpsweep.training.centres import Centres
from dpsweep.training.device import Runtime, exact_precision, open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.loop import Loop
from dpsweep.training.pooling import pool
from dpsweep.training.rates import automatic_rate, name_pace
from dpsweep.training.replicas import replicated
from dpsweep.training.schedule import checkpoint_steps, evaluation_steps, total_steps
from dpsweep.training.secret import ledger_id
from dpsweep.training.start import centre, embedded_names
from dpsweep.training.terms import Terms
from dpsweep.training.trainer import Trainer

_log = logging.getLogger("dpsweep")


class RunSettings(BaseModel):
    """A run has its own `choice`, or takes that of `Folders.tuned`. `metric` chooses the best step.

    `checkpoints` is how many to keep and how many steps apart. `added_metrics` holds `metric` if a plug-in gives it.
    """

    kind: str
    strategy: str
    seed: int
    unit: str
    variants: dict[str, StatedTraining]
    choice: run.Choice | None = None
    metric: str | None = None
    checkpoints: tuple[int, int] | None = None
    curve_layer: int = 0
    alignment: Alignment | None = None
    added_metrics: list[str] = []
    secret: Secret | None = None


class Folders(BaseModel):
    """`plans` holds the privacy plan of each variant, and is empty without privacy.

    Sentences of `curve_corpus` are pooled at every validation. `judge` is the encoder of the label centres.
    """

    model: Path
    data: dict[str, Path]
    encoded: dict[str, Path]
    plans: dict[str, Path]
    tuned: Path | None = None
    curve_corpus: Path | None = None
    alignment_corpus: Path | None = None
    judge: Path | None = None


class Local(BaseModel):
    """`shown_metric` is only printed. With secret randomness, the run is charged to `account` under `name`."""

    source: ModelSource
    compute: Compute
    judge: ModelSource | None = None
    shown_metric: str | None = None
    account: Account | None = None
    name: str = ""


def _replica(
    settings: RunSettings,
    inputs: Folders,
    local: Local,
    training: Training,
    labels: list[str] | None,
    plugins: list[Path],
    runtime: Runtime,
) -> tuple[Network, Feed]:
    load_plugins(plugins)
    task = load_task(settings.kind, inputs.data["train"])
    task = task if labels is None else task.keeping(labels)
    pretrained = Pretrained(inputs.model, local.source, local.compute.cache_dir)
    network = pretrained.network(task, settings.strategy, training, settings.seed).to(runtime.device)
    return network, Feed.open(inputs.encoded["train"], network, pretrained, runtime, local.compute)


def _terms(settings: RunSettings, inputs: Folders, variant: str, out: Path) -> tuple[Terms, np.ndarray]:
    """Settle the run's terms, and give the record of each training example."""
    split = Split.load(load_task(settings.kind, inputs.data["train"]), inputs.data["train"])
    if settings.secret:  # Data that version 0.2 prepared holds ids as they were typed.
        split.examples["group"] = split.examples["group"].map(person_id, na_action="ignore")
    owners, stated = split.records(settings.unit), settings.variants[variant]
    planned = run.Guarantee(**read_json(inputs.plans[variant] / run.GUARANTEE)) if inputs.plans else None
    if planned and settings.secret:
        terms = Terms.secret(split, owners, stated, settings.secret, planned, out)
    else:
        terms = Terms.seeded(split.task, owners, stated, planned, settings.seed)
    if terms.task.draws_labels:
        terms.count_labels(split.examples["label"].tolist(), owners)
    return terms, owners


def _charge(terms: Terms, local: Local, train: Path) -> str | None:
    """Enter a secret run in the ledger, before anything that it has drawn is shown or saved. Return its id there."""
    if not (terms.guarantee and local.account):
        return None
    key, people = ledger_id(terms.randomness), local.account.people(train)
    local.account.charge(local.account.entry(key, local.name, people, mechanisms=terms.guarantee.plan.mechanisms))
    return key


def train(*, settings: RunSettings, inputs: Folders, local: Local, out: Path) -> str:
    """`out` may hold an interrupted attempt."""
    choice = run.Choice(**read_json(inputs.tuned / "choice.json")) if inputs.tuned else settings.choice
    assert choice is not None
    secret, stated = settings.secret, settings.variants[choice.variant]
    precision = exact_precision(stated.precision, secret=secret is not None)
    with open_runtime(local.compute, precision, replicas=local.compute.replicas) as runtime:
        terms, owners = _terms(settings, inputs, choice.variant, out)
        record = run.RunRecord(
            **settings.model_dump(include={"kind", "strategy", "seed"}),
            learning_rate=0.0 if choice.learning_rate == "auto" else choice.learning_rate,
            variant=choice.variant,
            status="no labels",
            settings=terms.settings,
            guarantee=terms.guarantee,
            records=terms.records,
            device=runtime.name,
            labels=terms.task.labels if secret and (secret.elects or secret.labels) else None,
            label_counts=terms.label_counts,
            labels_left_out=terms.left_out,
            rate_follows_count=secret is not None and choice.learning_rate == "auto",
        )
        if terms.left_out:
            _log.info(f"{len(terms.left_out):,} label(s) have too few people to pass the noisy threshold")
        if record.labels is None or terms.task.has_enough_labels:
            _fit(record, terms, owners, settings, inputs, local, runtime, out)
        else:
            record.ledger_id = _charge(terms, local, inputs.data["train"])
            _log.info("too few labels are left to train a model")
    write_json(out / run.RECORD, record.model_dump(mode="json"))
    return record.device


def _fit(
    record: run.RunRecord,
    terms: Terms,
    owners: np.ndarray,
    settings: RunSettings,
    inputs: Folders,
    local: Local,
    runtime: Runtime,
    out: Path,
) -> None:
    """Train the model, and complete its `record`. A learning rate of 0 there stands for `auto`."""
    kind, strategy, seed, compute = settings.kind, settings.strategy, settings.seed, local.compute
    task, training, randomness, state = terms.task, terms.settings, terms.randomness, out / run.RESUME
    plan = terms.guarantee.plan if terms.guarantee else None
    pretrained = Pretrained(inputs.model, local.source, compute.cache_dir)
    network = pretrained.network(task, strategy, training, seed).to(runtime.device)
    network.check()  # A refusal must come before the ledger is charged.
    if network.encoder.one_at_a_time and plan:
        _log.info("some weights act on the whole batch, so each record takes a pass of its own, which is slower")
    feeds = {
        split: Feed.open(folder, network, pretrained, runtime, compute) for split, folder in inputs.encoded.items()
    }
    records = Records.of(feeds["train"].inputs, owners)
    record.ledger_id = _charge(terms, local, inputs.data["train"])
    if training.label_centres:
        assert inputs.judge and local.judge
        judge, rows = Pretrained(inputs.judge, local.judge, compute.cache_dir), Split.load(task, inputs.data["train"])
        Centres(out).measure(rows.examples, owners, terms, judge, runtime)
    if training.centring and not state.exists():
        centre(network, feeds["train"], records, plan, randomness)
    if network.names is not None and not state.exists():
        names = embedded_names(network, task.labels, Tokenizer(inputs.model), training.max_length, runtime)
        network.names.describe(names, name_pace(kind, task.outputs, plan))
    steps, aligner = total_steps(training, terms.records), None
    rate = record.learning_rate or automatic_rate(training, kind, strategy, task.outputs, steps, plan)
    if settings.alignment and inputs.alignment_corpus:
        aligner = Aligner(network, inputs.alignment_corpus, settings.alignment, runtime, seed)
    evaluations = evaluation_steps(training, terms.records, steps)
    kept = checkpoint_steps(*settings.checkpoints, steps) if settings.checkpoints else []

    def after_step(step: int) -> None:
        if step in kept:
            save_trained(network, run.checkpoint_file(out, step))
        if inputs.curve_corpus and (step == 0 or step in evaluations):
            pooled, _ = pool(network.encoder, Inputs.load(inputs.curve_corpus), [settings.curve_layer], runtime)
            save_file({str(layer): vectors for layer, vectors in pooled.items()}, run.pooled_file(out, step))

    metric = settings.metric or (local.shown_metric if local.shown_metric in task.metrics else task.metrics[0])
    metric, minutes = selection_metric(task, metric, settings.added_metrics), compute.save_every_minutes
    validation, plugins = Split.load(task, inputs.data["validation"]), [plugin.path for plugin in loaded_plugins()]
    build = partial(_replica, settings, inputs, local, training, record.labels, plugins)
    with replicated(network, feeds["train"], records, randomness, build) as gradients:
        trainer = Trainer(network, feeds["train"], records, training, rate, plan, randomness, aligner, gradients)
        loop = Loop(trainer, validation, feeds["validation"], evaluations, metric, state, minutes, after_step)
        if training.balancing:
            loop.finish = partial(balance, network, task, feeds["train"], records, plan, randomness)
        if done := loop.run():
            save_trained(network, out / run.WEIGHTS)
            loop.predictions().to_parquet(out / run.PREDICTIONS)
    epochs = trainer.step * training.batch_size / terms.records
    record.status, record.learning_rate, record.steps = "done" if done else "diverged", rate, trainer.step
    record.kept_step = (loop.history.best_step or trainer.step) if done else None
    record.checkpoints = {step: trainer.rate_at(step) for step in kept if done}
    record.validation = [run.Validation(**scores) for scores in loop.history.validation]
    record.trained_weights = len(trainer.gradients.total.flat)
    record.seconds_per_epoch = loop.history.seconds / epochs if epochs else None
    _log.info(f"validation {metric} {record.kept_scores[MEAN][metric]:.3f}" if done else "diverged")
