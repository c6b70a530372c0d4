"""Seconds per epoch of the `bilstm` model on GUM, projected from interleaved steps on the same batches.

Beside ours with and without privacy: torch's own LSTM without privacy, and Opacus's DPLSTM with it.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizer
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from arms import CLIP_NORM, NOISE_MULTIPLIER, Step, example_losses, our_step, padded
from dpsweep.study.model import Compute
from dpsweep.training.device import Runtime, open_runtime
from measuring import seconds
from workload import Workload, parser_for, show


def library_step(work: Workload, runtime: Runtime, private: bool) -> Step:
    inputs, size, batch_size = work.inputs(), work.settings.lstm_size, work.settings.batch_size
    words: Any = work.network("encoder", runtime.device).get_submodule("encoder.embeddings.words")
    lstm = (DPLSTM if private else nn.LSTM)(words.embedding_dim, size, 2, bidirectional=True, batch_first=True)
    head = nn.Linear(2 * size, work.split().task.outputs)
    model = nn.ModuleList([lstm, head]).to(runtime.device)
    optimizer: torch.optim.Optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    if private:
        GradSampleModule(model)
        optimizer = DPOptimizer(
            optimizer, noise_multiplier=NOISE_MULTIPLIER, max_grad_norm=CLIP_NORM, expected_batch_size=batch_size
        )

    def step(batch: np.ndarray) -> None:
        indices = inputs.example_bounds[batch]
        indices = indices[np.argsort(-inputs.lengths[indices])]
        ids, _, labels = padded(inputs, indices, 0, runtime.device)
        states, _ = lstm(pack_padded_sequence(words(ids), inputs.lengths[indices].tolist(), batch_first=True))
        example_losses(head(pad_packed_sequence(states, batch_first=True)[0]), labels).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    parser = parser_for(__doc__, model="bilstm")
    parser.add_argument("--steps", type=int, default=15)
    arguments = parser.parse_args()
    training = {"batch_size": 32, "max_length": 512, "lstm_size": 128}
    with tempfile.TemporaryDirectory() as scratch, open_runtime(Compute()) as runtime:
        work = Workload.of(Path(scratch), arguments, {"data": "gum"}, training=training)
        arms = {
            "dpsweep": our_step(work, runtime, True, "encoder"),
            "non_private": our_step(work, runtime, False, "encoder"),
            "torch_lstm_non_private": library_step(work, runtime, False),
            "opacus_dplstm": library_step(work, runtime, True),
        }
        count, random = work.inputs().examples, np.random.default_rng(0)
        batches = [random.choice(count, 32, replace=False) for _ in range(arguments.steps + 1)]
        times = [[seconds(runtime, partial(step, batch)) for step in arms.values()] for batch in batches][1:]
    epochs = {arm: median(column) * count / 32 for arm, column in zip(arms, zip(*times, strict=True), strict=True)}
    relative = {arm: epoch / epochs["dpsweep"] for arm, epoch in epochs.items()}
    show({**epochs, "time_relative_to_dpsweep": relative}, arguments.json)


if __name__ == "__main__":
    main()
