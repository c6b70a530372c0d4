"""The training loop: steps, with validation, snapshots and saved state between them."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from dpsweep.interruption import saving
from dpsweep.progress import Progress
from dpsweep.registry import metric_of
from dpsweep.tasks.split import MEAN, Split
from dpsweep.training.features import Feed
from dpsweep.training.predict import predict
from dpsweep.training.replicas import ReplicaLost
from dpsweep.training.resume import History, restore_state, save_state
from dpsweep.training.trainer import Trainer

_log = logging.getLogger("dpsweep")


@dataclass
class Loop:
    """`metric` chooses the best step when the settings keep that one. `after_step` also sees step 0.

    `finish` completes the model after the last step, before that step is validated.
    """

    trainer: Trainer
    validation: Split
    validation_feed: Feed
    evaluations: set[int]
    metric: str
    state: Path
    save_every_minutes: float
    after_step: Callable[[int], None]
    finish: Callable[[], None] = lambda: None
    history: History = field(default_factory=History)
    _latest: pd.DataFrame | None = None
    _best: dict[str, Tensor] = field(default_factory=dict)

    def run(self) -> bool:
        """Train to the end, and leave the weights to keep in the network. Return False if the run diverged."""
        trainer = self.trainer
        if self.state.exists():
            self.history, self._best = restore_state(self.state, trainer)
            _log.info(f"continuing after step {trainer.step:,}")
        else:
            self.after_step(0)
        progress = Progress("step", trainer.steps, trainer.step)

        def save() -> None:
            save_state(self.state, trainer, self.history, self._best)

        with saving(save, self.save_every_minutes) as pause:
            while trainer.step < trainer.steps:
                try:
                    healthy = self._advance()
                except ReplicaLost:  # The step has changed nothing yet.
                    save()
                    raise
                if not healthy:
                    return False
                self.after_step(trainer.step)
                if trainer.step == trainer.steps:
                    self.finish()
                if trainer.step in self.evaluations and not self._validate():
                    return False
                progress.reach(trainer.step)
                pause(f"step {trainer.step:,}")
        trainer.network.load_state_dict(self._best, strict=False)
        return True

    def predictions(self) -> pd.DataFrame:
        """Predict the validation split with the kept weights."""
        kept_last = self.history.best_step in (None, self.trainer.step)
        return self._latest if kept_last and self._latest is not None else self._predict()

    def _predict(self, writes: bool = True) -> pd.DataFrame:
        return predict(self.trainer.network, self.validation_feed, self.validation, self.trainer.settings, writes)

    def _advance(self) -> bool:
        started = time.perf_counter()
        healthy = self.trainer.advance()
        self.validation_feed.runtime.synchronize()
        self.history.seconds += time.perf_counter() - started
        return healthy

    def _validate(self) -> bool:
        trainer, history, task = self.trainer, self.history, self.validation.task
        keep_best = trainer.settings.keep == "best"
        # Generating is slow, so before the last step it is done only if the texts choose the step to keep.
        writes = trainer.step == trainer.steps or (keep_best and self.metric not in task.scores_of_loss(0.0))
        predictions = self._latest = self._predict(writes)
        if not np.isfinite(predictions["loss"]).all():
            return False
        scores = self.validation.scores(predictions, [self.metric] * (self.metric not in task.metrics))
        history.validation.append({"step": trainer.step, "scores": scores})
        score = scores[MEAN].get(self.metric, np.nan)
        _log.debug(f"step {trainer.step:,}: validation {self.metric} {score:.4f}")
        if keep_best and (history.best_score is None or metric_of(self.metric).sign * (score - history.best_score) > 0):
            history.best_step, history.best_score = trainer.step, score
            self._best = {
                name: value.detach().to("cpu", copy=True) for name, value in trainer.network.trainable.items()
            }
        return True
