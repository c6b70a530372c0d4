"""The `train` stage. Test data is none of its inputs."""

import logging
from pathlib import Path

from safetensors.numpy import save_file

from dpsweep.files import read_json, write_json
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained, save_trained
from dpsweep.privacy.ledger import Account
from dpsweep.randomness import Randomness
from dpsweep.study.automatic import for_records
from dpsweep.study.model import Compute
from dpsweep.study.settings import Alignment, StatedTraining
from dpsweep.tasks.inputs import Inputs, Records
from dpsweep.tasks.split import MEAN, Split, load_task, selection_metric
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training import run
from dpsweep.training.alignment import Aligner
from dpsweep.training.device import open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.loop import Loop
from dpsweep.training.pooling import pool
from dpsweep.training.rates import automatic_rate, name_pace
from dpsweep.training.schedule import checkpoint_steps, evaluation_steps, total_steps
from dpsweep.training.secret import KEY, kept_secret, ledger_id
from dpsweep.training.start import centre, embedded_names
from dpsweep.training.trainer import Trainer

_log = logging.getLogger("dpsweep")


def train(
    *,
    kind: str,
    strategy: str,
    seed: int,
    variants: dict[str, StatedTraining],
    unit: str,
    source: ModelSource,
    compute: Compute,
    model: Path,
    data: dict[str, Path],
    encoded: dict[str, Path],
    plans: dict[str, Path],
    out: Path,
    choice: run.Choice | None = None,
    tuned: Path | None = None,
    metric: str | None = None,
    checkpoints: tuple[int, int] | None = None,
    curve_layer: int = 0,
    curve_corpus: Path | None = None,
    alignment: Alignment | None = None,
    alignment_corpus: Path | None = None,
    shown_metric: str | None = None,
    account: Account | None = None,
    name: str = "",
) -> str:
    """Train one run with `choice`, or with the one in `tuned`. `out` may hold an interrupted attempt.

    `plans` holds the privacy plan of each variant, and is empty without privacy.
    `checkpoints` is how many to keep and how many steps apart. Sentences of `curve_corpus` are pooled at every
    evaluation. `metric` chooses the best step, and `shown_metric` is only printed. With secret randomness, the run
    is charged to `account` under `name`.
    """
    if choice is None:
        assert tuned is not None
        choice = run.Choice(**read_json(tuned / "choice.json"))
    task = load_task(kind, data["train"])
    owners = Split.load(task, data["train"]).records(unit)
    settings = for_records(variants[choice.variant], int(owners.max()) + 1)
    validation, pretrained = Split.load(task, data["validation"]), Pretrained(model, source, compute.cache_dir)
    guarantee = run.Guarantee(**read_json(plans[choice.variant] / run.GUARANTEE)) if plans else None
    state = out / run.RESUME
    with open_runtime(compute, settings.precision) as runtime:
        network = pretrained.network(task, strategy, settings, seed).to(runtime.device)
        feeds = {split: Feed.open(encoded[split], network, pretrained, runtime, compute) for split in encoded}
        records = Records.of(feeds["train"].inputs, owners)
        plan = guarantee.plan if guarantee else None
        randomness, entry = Randomness.seeded(seed), None
        if guarantee and guarantee.randomness == "secret":
            assert account is not None
            randomness = kept_secret(out)
            entry = ledger_id(randomness)
            account.charge(account.entry(entry, name, account.marks(data["train"]), guarantee.plan.mechanism))
        if settings.centring and not state.exists():
            centre(network, feeds["train"], records, plan, randomness)
        if network.names is not None and not state.exists():
            names = embedded_names(network, task.labels, Tokenizer(model), settings.max_length, runtime)
            network.names.describe(names, name_pace(kind, task.outputs, plan))
        rate = choice.learning_rate
        if rate == "auto":
            rate = automatic_rate(settings, kind, strategy, task.outputs, total_steps(settings, len(records)), plan)
        aligner = (
            Aligner(network, alignment_corpus, alignment, runtime, seed) if alignment and alignment_corpus else None
        )
        trainer = Trainer(network, feeds["train"], records, settings, rate, plan, randomness, aligner)
        evaluations = evaluation_steps(settings, len(records), trainer.steps)
        kept = checkpoint_steps(*checkpoints, trainer.steps) if checkpoints else []

        def after_step(step: int) -> None:
            if step in kept:
                save_trained(network, run.checkpoint_file(out, step))
            if curve_corpus and (step == 0 or step in evaluations):
                pooled, _ = pool(network.encoder, Inputs.load(curve_corpus), [curve_layer], runtime)
                save_file({str(curve_layer): pooled[curve_layer]}, run.pooled_file(out, step))

        metric, minutes = selection_metric(task, metric or shown_metric), compute.save_every_minutes
        loop = Loop(trainer, validation, feeds["validation"], evaluations, metric, state, minutes, after_step)
        if done := loop.run():
            save_trained(network, out / run.WEIGHTS)
            loop.predictions().to_parquet(out / run.PREDICTIONS)
        epochs = trainer.step * settings.batch_size / len(records)
        record = run.RunRecord(
            learning_rate=rate,
            variant=choice.variant,
            status="done" if done else "diverged",
            kind=kind,
            strategy=strategy,
            seed=seed,
            settings=settings,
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
    for file in (state, out / KEY):  # In this order: saved state must never meet another key.
        file.unlink(missing_ok=True)
    _log.info(f"validation {metric} {record.kept_scores[MEAN][metric]:.3f}" if done else "diverged")
    return record.device
