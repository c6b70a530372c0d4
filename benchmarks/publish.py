"""Copy the tidy tables and the provenance of a finished study to results/measured/."""

import argparse
import re
import shutil
import sys
from pathlib import Path

import pandas as pd

from dpsweep.errors import UserError
from dpsweep.planning.graph import Graph
from dpsweep.provenance import Provenance
from dpsweep.report.formats import write_csv
from dpsweep.study.load import find_study, load_study, workflow_root

# Named one by one, since other tidy tables quote the data or are large.
TIDY = (
    "runs scores summary intervals curves classes baselines data labels notes fairness compression influence "
    "exposure confusion"
)
KEPT = [*(f"tables/{name}.csv" for name in TIDY.split()), "tables/[!.]*.json"]
_PAGES = [workflow_root() / "README.md", *workflow_root().glob("docs/**/*.md")]
# No figure of the manual rests on the large ones of these.
_MOST_BYTES = {"curves": 50_000, "confusion": 100_000}
FACTS = ("code", "result", "device", "seconds", "made")


def job_rows(graph: Graph) -> pd.DataFrame:
    """Each job's digests, device and time, in place of its own provenance file."""
    rows = []
    for job in graph.jobs.values():
        made = Provenance.checked(graph.root / job.folder)
        rows.append({"folder": job.folder} | {key: getattr(made, key) for key in FACTS})
    return pd.DataFrame(rows)


def publish(graph: Graph, measured: Path) -> Path:
    if graph.private:
        raise UserError("Only catalog data under seeded noise is published. For any other, use `dpsweep share`.")
    if pending := graph.pending():
        raise UserError(f"{len(pending)} jobs of {graph.root} are not up to date. Run the study first.")
    folder = measured / graph.root.name
    # Only the figures that the manual shows are kept, since `dpsweep redraw` makes the rest.
    shown = re.findall(rf"measured/{re.escape(folder.name)}/(figures/[^)]+)", "".join(map(Path.read_text, _PAGES)))
    shutil.rmtree(folder, ignore_errors=True)
    for file in (file for pattern in [*KEPT, *shown] for file in graph.root.glob(pattern)):
        if file.stat().st_size < _MOST_BYTES.get(file.stem, 1_000_000):
            copy = folder / file.relative_to(graph.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    write_csv(job_rows(graph), folder / "jobs.csv")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", help="a study file, or the name of a shipped study")
    parser.add_argument("--data-dir", type=Path, help="the one that the study was run with")
    options = parser.parse_args()
    overrides = {"data_dir": options.data_dir.resolve()} if options.data_dir else {}
    try:
        folder = publish(Graph(*load_study(find_study(options.study), overrides)), workflow_root() / "results/measured")
    except UserError as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote {folder}. Add it with `git add --force`, and run benchmarks/manual_tables.py.")


if __name__ == "__main__":
    main()
