"""The `exposure` stage: how far a run prefers the secrets that were planted in its training data to others."""

from pathlib import Path

import numpy as np

from dpsweep.analysis.rows import write_rows
from dpsweep.data.canaries import repeats_of, secret_texts
from dpsweep.metrics.generation import exposure as exposure_bits
from dpsweep.models.network import Network
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.study.model import Compute
from dpsweep.study.settings import Exposure
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.kinds.generation import Generation
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.device import open_runtime
from dpsweep.training.evaluate import trained_network
from dpsweep.training.features import Feed
from dpsweep.training.predict import logits_and_losses
from dpsweep.training.run import read_run


def exposure(
    *, settings: Exposure, source: ModelSource, compute: Compute, model: Path, train: Path, run: Path, out: Path
) -> str:
    """As many secrets as were planted at each frequency are left out, and show what chance gives.

    The pretrained model ranks them too, because it favours some numbers, such as those that repeat a digit.
    """
    record, repeats = read_run(run), [*repeats_of(settings), *[0] * settings.canaries]
    pretrained = Pretrained(model, source, compute.cache_dir)
    task, trained = trained_network(pretrained, train, run)
    assert isinstance(task, Generation), "the study's checks see to this"
    texts = task.unprompted(secret_texts(len(repeats) + settings.rivals))
    inputs = Inputs.of(task.encode(texts, Tokenizer(model), record.settings))
    with open_runtime(compute, gradients=False) as runtime:

        def bits(network: Network) -> np.ndarray:
            network.to(runtime.device)
            _, means = runtime.within_memory(lambda: logits_and_losses(network, Feed(inputs, runtime)))
            return exposure_bits(*np.split(means * np.diff(inputs.target_bounds), [len(repeats)]))

        after = bits(trained)
        del trained  # One model is in memory at a time.
        before = bits(pretrained.network(task, record.strategy, record.settings, record.seed))
    most = np.log2(settings.rivals + 1)
    rows = [
        {"repeats": times, "canary": number, "value": value, "pretrained": at_first, "highest": most}
        for number, (times, value, at_first) in enumerate(zip(repeats, after, before, strict=True), 1)
    ]
    write_rows(out, {"exposure": rows})
    return runtime.name
