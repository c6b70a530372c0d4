"""The `synthesize` stages: rows that a generator writes. They read no private row, so more of them cost no budget."""

from pathlib import Path

import pandas as pd

from dpsweep.models.network import Network
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.study.model import Compute
from dpsweep.study.settings import Training
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.kinds.synthesis import Synthesis
from dpsweep.tasks.split import load_task
from dpsweep.training.centres import CANDIDATES_FOR_A_ROW, Centres
from dpsweep.training.device import Runtime, open_runtime
from dpsweep.training.evaluate import trained_network
from dpsweep.training.run import DROPPED, read_run
from dpsweep.training.writing import Decoding, last_prompts, write_after

ROWS = "rows.parquet"
# An untuned model seldom ends a text by itself, so its rows are few and short.
_UNTUNED_ROWS_OF_A_LABEL, _UNTUNED_TOKENS = 40, 48


def synthetic_rows(
    task: Synthesis,
    network: Network,
    settings: Training,
    rows: int,
    decoding: Decoding,
    runtime: Runtime,
    centres: Centres | None = None,
) -> pd.DataFrame:
    """Draw so many labels, and a `text` for each `label`. A row whose text comes out empty is left out."""
    assert network.tokenizer is not None
    asked = Inputs.of(task.encode(pd.DataFrame({"text": "", "label": task.labels}), network.tokenizer, settings))
    prompts = dict(zip(task.labels, last_prompts(asked, range(len(task.labels))), strict=True))
    wanted = task.drawn_labels(rows, decoding.seed)
    labels = wanted * (CANDIDATES_FOR_A_ROW if centres else 1)
    texts = write_after(network.to(runtime.device), [prompts[label] for label in labels], decoding, runtime)
    written = pd.DataFrame({"text": texts, "label": labels}).query("text != ''")
    return centres.choose(written, wanted, task.labels, runtime) if centres and len(written) else written


def synthesize(
    *,
    rows: int | None,
    temperature: float,
    source: ModelSource,
    compute: Compute,
    model: Path,
    train: Path,
    run: Path,
    out: Path,
) -> str | None:
    """By default there are as many `rows` as the run counted records, which a secret run did with noise."""
    record = read_run(run)
    if record.status != "done" or (run / DROPPED).exists():
        return None
    task, network = trained_network(Pretrained(model, source, compute.cache_dir), train, run)
    assert isinstance(task, Synthesis)
    decoding = Decoding(record.settings.max_new_tokens, temperature=temperature, seed=record.seed)
    with open_runtime(compute, record.settings.precision, gradients=False) as runtime:
        made = synthetic_rows(
            task, network, record.settings, rows or record.records, decoding, runtime, Centres.of(run)
        )
    made.to_parquet(out / ROWS)
    return runtime.name


def synthesize_untuned(
    *,
    settings: Training,
    temperature: float,
    source: ModelSource,
    compute: Compute,
    model: Path,
    train: Path,
    out: Path,
) -> str:
    """The pretrained model writes from the names of the labels alone. The first line of each text is kept."""
    task = load_task("synthesis", train)
    assert isinstance(task, Synthesis)
    network = Pretrained(model, source, compute.cache_dir).network(task, "full", settings, seed=0)
    decoding = Decoding(min(settings.max_new_tokens, _UNTUNED_TOKENS), temperature=temperature)
    with open_runtime(compute, settings.precision, gradients=False) as runtime:
        rows = synthetic_rows(task, network, settings, _UNTUNED_ROWS_OF_A_LABEL * len(task.labels), decoding, runtime)
    rows.assign(text=[text.splitlines()[0] for text in rows["text"]]).to_parquet(out / ROWS)
    return runtime.name
