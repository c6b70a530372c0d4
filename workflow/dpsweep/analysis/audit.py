"""The `audit` stage: lower bounds on epsilon from one training (Steinke, Nasr and Jagielski, arXiv 2305.08846)."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dpsweep.analysis.canaries import Planted
from dpsweep.analysis.probes import seeded_sample
from dpsweep.analysis.rows import write_rows
from dpsweep.files import read_json
from dpsweep.interruption import saving
from dpsweep.metrics.audit import epsilon_lower_bound, gaussian_lower_bound
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.progress import Progress
from dpsweep.randomness import Randomness
from dpsweep.study.automatic import for_records
from dpsweep.study.model import Compute
from dpsweep.study.settings import StatedTraining
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.device import exact_precision, open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.rates import automatic_rate
from dpsweep.training.resume import History, restore_state, save_state
from dpsweep.training.run import GUARANTEE, RESUME, Choice, Guarantee
from dpsweep.training.secret import kept_secret
from dpsweep.training.trainer import Trainer

# The rule is fixed before any score is seen: the tenth of the canaries with the most evidence are guessed to be in.
_ONE_GUESS_PER = 10


def _evidence(gradient: Tensor, plan: PrivacyPlan) -> Tensor:
    """Give one step's log likelihood ratio that a canary is in, if the mechanism is the one claimed."""
    clip_norms, rate = gradient.cpu().double() * plan.batch_size / plan.clip_norm, plan.sampling_rate
    if_drawn = (clip_norms - 0.5) / plan.noise_multiplier**2 + math.log(rate)
    return torch.logaddexp(if_drawn, torch.full_like(if_drawn, 1 - rate).log())


def _train(trainer: Trainer, planted: Planted, state: Path, save_every_minutes: float) -> np.ndarray:
    """Gather each canary's evidence from the noisy gradients that the optimizer is given."""
    kept = {"evidence": torch.zeros(len(planted.weight), dtype=torch.float64)}
    if state.exists():
        _, kept = restore_state(state, trainer)
    progress = Progress("step", trainer.steps, trainer.step)
    with saving(lambda: save_state(state, trainer, History(), kept), save_every_minutes) as pause:
        while trainer.step < trainer.steps:
            trainer.advance()
            kept["evidence"] += _evidence(trainer.gradients.total.of(planted.weight)[:, 0], planted.plan)
            progress.reach(trainer.step)
            pause(f"step {trainer.step:,}")
    return kept["evidence"].numpy()[:-1]


def audit(
    *,
    kind: str,
    strategy: str,
    choice: Choice,
    settings: StatedTraining,
    canaries: int,
    records: int,
    source: ModelSource,
    compute: Compute,
    model: Path,
    train: Path,
    encoded: Path,
    plan: Path,
    out: Path,
) -> str:
    """Real `records` share the batches but touch no canary's weight, and the model is dropped: nothing is spent."""
    guarantee, task = Guarantee(**read_json(plan / GUARANTEE)), load_task(kind, train)
    randomness = kept_secret(out) if guarantee.randomness == "secret" else Randomness.seeded(0)
    included = randomness.generator("canaries").random(canaries) < 0.5
    owners = Split.load(task, train).records(guarantee.privacy_unit)
    examples = np.flatnonzero(np.isin(owners, seeded_sample(guarantee.plan.records, records)))
    training, rate = for_records(settings, guarantee.plan.records), choice.learning_rate
    if rate == "auto":
        rate = automatic_rate(training, kind, strategy, task.outputs, guarantee.plan.steps, guarantee.plan)
    with open_runtime(compute, exact_precision(training.precision, guarantee.randomness == "secret")) as runtime:
        network = Pretrained(model, source, compute.cache_dir).network(task, strategy, training, 0).to(runtime.device)
        real = network.inputs(encoded).only(examples)
        planted = Planted.among(real, owners[examples], included, network, guarantee.plan)
        training = training.model_copy(update={"steps": planted.plan.steps, "batch_size": planted.plan.batch_size})
        feed = Feed(planted.inputs, runtime)
        trainer = Trainer(network, feed, planted.records, training, rate, planted.plan, randomness)
        evidence = _train(trainer, planted, out / RESUME, compute.save_every_minutes)
    if not np.isfinite(evidence).all():
        raise ValueError("a private gradient is not finite")
    guessed = np.argsort(-evidence, kind="stable")[: canaries // _ONE_GUESS_PER]
    counts = {"canaries": canaries, "guesses": len(guessed), "correct": int(included[guessed].sum())}
    row, delta = {"variant": choice.variant, "claimed_epsilon": guarantee.epsilon_spent}, guarantee.plan.delta
    for test, bound in (("", epsilon_lower_bound), ("gaussian_", gaussian_lower_bound)):
        row[f"{test}lower_bound"] = bound(**counts, delta=delta)
        row[f"{test}highest_bound"] = bound(canaries, len(guessed), len(guessed), delta)
    write_rows(out, {"audit": [row | {"delta": delta} | counts]})
    return runtime.name
