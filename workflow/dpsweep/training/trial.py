"""How long training will take on this machine, from a few real steps with random weights of the model's shape."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from dpsweep.files import write_json
from dpsweep.models.architecture import Architecture
from dpsweep.models.backbones import backbone_class
from dpsweep.models.fetch import pretrained_tokenizer
from dpsweep.models.store import network_for
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness
from dpsweep.study.model import Compute
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch
from dpsweep.tasks.inputs import Inputs, Records
from dpsweep.tasks.split import Split
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.device import Runtime, open_runtime
from dpsweep.training.features import Feed
from dpsweep.training.gradient import Gradients
from dpsweep.training.optimizer import Optimizer
from dpsweep.training.predict import logits_and_losses

_SAMPLE = 200
_SECONDS_OF_TRIES = 1.5


@dataclass(frozen=True)
class Speed:
    """A step takes `step` seconds, plus `trained` for each of its examples. `frozen` is paid once an example."""

    step: float
    trained: float
    predicted: float
    frozen: float
    device: str


def sample_inputs(split: Split, name: str, revision: str | None, shape: Architecture, settings: Training) -> Inputs:
    """Encode a seeded sample of the examples, in random order."""
    examples = split.examples.sample(min(len(split.examples), _SAMPLE), random_state=0)
    text, ids = pretrained_tokenizer(name, revision, shape)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "tokenizer.json").write_text(text, encoding="utf-8")
        write_json(Path(scratch, "model.json"), ids)
        return Inputs.of(split.task.encode(examples, Tokenizer(Path(scratch)), settings))


def _seconds(runtime: Runtime, work: Callable[[], object]) -> float:
    """Time the best of several tries, or the second of a slow work. The first prepares kernels and memory."""
    runtime.within_memory(work)
    times: list[float] = []
    while sum(times) < _SECONDS_OF_TRIES and len(times) < 10:
        runtime.synchronize()
        started = time.perf_counter()
        work()
        runtime.synchronize()
        times.append(time.perf_counter() - started)
    return min(times)


def measure_speed(
    split: Split, sample: Inputs, shape: Architecture, strategy: str, settings: Training, compute: Compute
) -> Speed:
    torch.set_num_threads(min(torch.get_num_threads(), compute.threads))
    with open_runtime(compute, settings.precision) as runtime:
        task, sizes = split.task, np.cumsum(sample.lengths)[sample.example_bounds[1:] - 1]
        inputs = sample.only(range(max(int((sizes <= runtime.tokens).sum()), 1)))
        network = network_for(task, backbone_class(shape).made_up(shape), {}, strategy, settings, 0)
        network, feed, frozen = network.to(runtime.device), Feed(inputs, runtime), 0.0
        if network.cut and compute.feature_cache_gb:
            batch = Batch.of(inputs, np.arange(len(inputs)), runtime.device)
            with runtime.autocast():
                frozen = _seconds(runtime, lambda: network.frozen_features(batch))
                feed.features = network.frozen_features(batch).float().cpu().numpy()
            feed.feature_bounds = network.frozen_bounds(inputs)
        gradients = Gradients(network, feed, Records.of(inputs), Randomness.seeded(0))
        optimizer = Optimizer(network.trainable, gradients.total, settings)
        plan, everyone = PrivacyPlan(inputs.examples, 1, 1, 1.0, 1.0, 1e-5), np.arange(inputs.examples)
        noise = _seconds(runtime, lambda: gradients.private(everyone[:0], 1, plan))
        trained = max(_seconds(runtime, lambda: gradients.private(everyone, 1, plan)) - noise, 0)
        update = _seconds(runtime, lambda: optimizer.update(1, 1e-9))
        predicted = _seconds(runtime, lambda: logits_and_losses(network, feed))
        share = sizes[-1] / sample.examples / inputs.lengths.sum()  # Of the timed tokens, for a typical example.
        return Speed(noise + update, trained * share, predicted * share, frozen * share, runtime.name)
