"""The `train` stage. Test data is none of its inputs."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from pydantic import BaseModel
from safetensors.numpy import save_file

from dpsweep.files import read_json, write_json
from dpsweep.models.network import Network
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained, save_trained
from dpsweep.privacy.ledger import Account
from dpsweep.randomness import Randomness
from dpsweep.registry import load_plugins, loaded_plugins
from dpsweep.study.automatic import for_records
from dpsweep.study.model import Compute
from dpsweep.study.settings import Alignment, StatedTraining, Training
from dpsweep.tasks.inputs import Inputs, Records
from dpsweep.tasks.split import MEAN, Split, load_task, selection_metric
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training import run
from dpsweep.training.alignment import Aligner
from dpsweep.training.device import Runtime, open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.loop import Loop
from dpsweep.training.pooling import pool
from dpsweep.training.rates import automatic_rate, name_pace
from dpsweep.training.replicas import replicated
from dpsweep.training.schedule import checkpoint_steps, evaluation_steps, total_steps
from dpsweep.training.secret import kept_secret, ledger_id
from dpsweep.training.start import centre, embedded_names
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


class Folders(BaseModel):
    """`plans` holds the privacy plan of each variant, and is empty without privacy.

    Sentences of `curve_corpus` are pooled at every validation.
    """

    model: Path
    data: dict[str, Path]
    encoded: dict[str, Path]
    plans: dict[str, Path]
    tuned: Path | None = None
    curve_corpus: Path | None = None
    alignment_corpus: Path | None = None


class Local(BaseModel):
    """`shown_metric` is only printed. With secret randomness, the run is charged to `account` under `name`."""

    source: ModelSource
    compute: Compute
    shown_metric: str | None = None
    account: Account | None = None
    name: str = ""


def _randomness(
    guarantee: run.Guarantee | None, seed: int, local: Local, train: Path, out: Path
) -> tuple[Randomness, str | None]:
    """With its id in the ledger, if it is secret. It is charged before its first use."""
    if guarantee is None or guarantee.randomness != "secret":
        return Randomness.seeded(seed), None
    account, randomness = local.account, kept_secret(out)
    assert account is not None
    entry = ledger_id(randomness)
    account.charge(account.entry(entry, local.name, account.marks(train), guarantee.plan.mechanism))
    return randomness, entry


def _replica(
    settings: RunSettings, inputs: Folders, local: Local, training: Training, plugins: list[Path], runtime: Runtime
) -> tuple[Network, Feed]:
    load_plugins(plugins)
    task = load_task(settings.kind, inputs.data["train"])
    pretrained = Pretrained(inputs.model, local.source, local.compute.cache_dir)
    network = pretrained.network(task, settings.strategy, training, settings.seed).to(runtime.device)
    return network, Feed.open(inputs.encoded["train"], network, pretrained, runtime, local.compute)


def train(*, settings: RunSettings, inputs: Folders, local: Local, out: Path) -> str:
    """`out` may hold an interrupted attempt."""
    kind, strategy, seed, compute = settings.kind, settings.strategy, settings.seed, local.compute
    choice = run.Choice(**read_json(inputs.tuned / "choice.json")) if inputs.tuned else settings.choice
    assert choice is not None
    task, state = load_task(kind, inputs.data["train"]), out / run.RESUME
    owners = Split.load(task, inputs.data["train"]).records(settings.unit)
    training = for_records(settings.variants[choice.variant], int(owners.max()) + 1)
    validation = Split.load(task, inputs.data["validation"])
    pretrained = Pretrained(inputs.model, local.source, compute.cache_dir)
    guarantee = run.Guarantee(**read_json(inputs.plans[choice.variant] / run.GUARANTEE)) if inputs.plans else None
    with open_runtime(compute, training.precision, replicas=compute.replicas) as runtime, ExitStack() as helpers:
        network = pretrained.network(task, strategy, training, seed).to(runtime.device)
        network.check()  # A refusal must come before the ledger is charged.
        if network.encoder.one_at_a_time and guarantee:
            _log.info("some weights act on the whole batch, so each record takes a pass of its own, which is slower")
        feeds = {
            split: Feed.open(each, network, pretrained, runtime, compute) for split, each in inputs.encoded.items()
        }
        records, plan = Records.of(feeds["train"].inputs, owners), guarantee.plan if guarantee else None
        randomness, entry = _randomness(guarantee, seed, local, inputs.data["train"], out)
        if training.centring and not state.exists():
            centre(network, feeds["train"], records, plan, randomness)
        if network.names is not None and not state.exists():
            names = embedded_names(network, task.labels, Tokenizer(inputs.model), training.max_length, runtime)
            network.names.describe(names, name_pace(kind, task.outputs, plan))
        rate, aligner = choice.learning_rate, None
        if rate == "auto":
            rate = automatic_rate(training, kind, strategy, task.outputs, total_steps(training, len(records)), plan)
        if settings.alignment and inputs.alignment_corpus:
            aligner = Aligner(network, inputs.alignment_corpus, settings.alignment, runtime, seed)
        build = partial(_replica, settings, inputs, local, training, [each.path for each in loaded_plugins()])
        gradients = helpers.enter_context(replicated(network, feeds["train"], records, randomness, build))
        trainer = Trainer(network, feeds["train"], records, training, rate, plan, randomness, aligner, gradients)
        evaluations = evaluation_steps(training, len(records), trainer.steps)
        kept = checkpoint_steps(*settings.checkpoints, trainer.steps) if settings.checkpoints else []

        def after_step(step: int) -> None:
            if step in kept:
                save_trained(network, run.checkpoint_file(out, step))
            if inputs.curve_corpus and (step == 0 or step in evaluations):
                pooled, _ = pool(network.encoder, Inputs.load(inputs.curve_corpus), [settings.curve_layer], runtime)
                save_file({str(layer): each for layer, each in pooled.items()}, run.pooled_file(out, step))

        metric = settings.metric or (local.shown_metric if local.shown_metric in task.metrics else task.metrics[0])
        metric, minutes = selection_metric(task, metric, settings.added_metrics), compute.save_every_minutes
        loop = Loop(trainer, validation, feeds["validation"], evaluations, metric, state, minutes, after_step)
        if done := loop.run():
            save_trained(network, out / run.WEIGHTS)
            loop.predictions().to_parquet(out / run.PREDICTIONS)
        epochs = trainer.step * training.batch_size / len(records)
        record = run.RunRecord(
            learning_rate=rate,
            variant=choice.variant,
            status="done" if done else "diverged",
            kind=kind,
            strategy=strategy,
            seed=seed,
            settings=training,
            guarantee=guarantee,
            ledger_id=entry,
            records=len(records),
            steps=trainer.step,
            kept_step=(loop.history.best_step or trainer.step) if done else None,
            checkpoints={step: trainer.rate_at(step) for step in kept if done},
            validation=[run.Validation(**each) for each in loop.history.validation],
            trained_weights=len(trainer.gradients.total.flat),
            seconds_per_epoch=loop.history.seconds / epochs if epochs else None,
            device=runtime.name,
        )
    write_json(out / run.RECORD, record.model_dump(mode="json"))
    _log.info(f"validation {metric} {record.kept_scores[MEAN][metric]:.3f}" if done else "diverged")
    return record.device
