"""Seconds per TracIn matrix of a PUD sentence and its six translations, beside one explicit gradient per sentence."""

import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch

from arms import example_losses, hub_model, padded
from dpsweep.analysis.probes import translation_tuples
from dpsweep.analysis.tracin import ExampleGradients
from dpsweep.study.model import Compute
from dpsweep.study.settings import Influence
from dpsweep.training.device import open_runtime
from dpsweep.training.features import Feed
from measuring import seconds
from workload import Workload, parser_for, show


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tuples", type=int, default=12)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, open_runtime(Compute()) as runtime:
        work = Workload.of(Path(scratch), arguments, {"data": "pud"})
        inputs, network = work.inputs(), work.network("full", runtime.device)
        ours, model = ExampleGradients(network, Feed(inputs, runtime)), hub_model(work, runtime.device).eval()
        model.get_submodule("classifier").load_state_dict(network.head.state_dict())
        weights = list(model.parameters())

        def explicit(rows: list[int]) -> np.ndarray:
            gradients = []
            for row in rows:
                ids, mask, labels = padded(inputs, np.array(inputs.of_example(row)), 0, runtime.device)
                loss = example_losses(model(ids, attention_mask=mask).logits, labels) @ (labels >= 0).sum(1).float()
                gradients.append(torch.autograd.grad(loss / (labels >= 0).sum(), weights))
            stacks = (torch.stack(parts).flatten(1) for parts in zip(*gradients, strict=True))
            return torch.stack([stack @ stack.T for stack in stacks]).sum(0).cpu().numpy()

        first, *tuples = translation_tuples(work.split().examples, Influence(tuples=arguments.tuples + 1))
        reference = explicit(first)
        error = float(np.abs(ours.among(first) - reference).max() / np.abs(reference).max())
        times = [[seconds(runtime, partial(arm, rows)) for arm in (ours.among, explicit)] for rows in tuples]
        fast, slow = (median(column) for column in zip(*times, strict=True))
        result = {"dpsweep": fast, "explicit": slow, "speedup": slow / fast, "relative_difference": error}
        show(result | {"device": runtime.name}, arguments.json)


if __name__ == "__main__":
    main()
