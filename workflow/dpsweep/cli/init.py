"""`dpsweep init`."""

from pathlib import Path
from typing import Annotated

import typer

from dpsweep.cli.inspect import ExactLabels, LayoutKeys, Unused, parse_layout
from dpsweep.cli.options import Columns, Kind


def init(
    file: Path,
    group: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that says whose a row is.")] = None,
    no_group: Annotated[bool, typer.Option("--no-group", help="Each row is another person's.")] = False,
    kind: Kind = None,
    column: Columns = None,
    layout: LayoutKeys = None,
    unused: Unused = None,
    exact_labels: ExactLabels = False,
    model: Annotated[str | None, typer.Option(help="The model to train: a name on the Hub, or a folder.")] = None,
    language: Annotated[
        str | None, typer.Option(help="The language of all texts, such as en. It picks the model.")
    ] = None,
    public_labels: Annotated[bool, typer.Option("--public-labels", help="The list of labels is no secret.")] = False,
    output: Annotated[Path | None, typer.Option(help="The study file to write.")] = None,
    epsilon: Annotated[
        float | None, typer.Option(help="Write one run to release at this epsilon, not a sweep.")
    ] = None,
    delta: Annotated[float | None, typer.Option(help="By default 1e-6. From 500,000 records on, give less.")] = None,
    seed: Annotated[int, typer.Option(help="The seed of the division into splits.")] = 0,
) -> None:
    """Write a commented study for a data file."""
    from dpsweep.cli.arguments import parse_columns
    from dpsweep.data.first_study import write_study

    write_study(
        file,
        group=group,
        no_group=no_group,
        kind=kind,
        columns=parse_columns(column or []),
        layout=parse_layout(layout),
        unused=unused or (),
        exact_labels=exact_labels,
        model=model,
        language=language,
        public_labels=public_labels,
        output=output,
        epsilon=epsilon,
        delta=delta,
        seed=seed,
    )
