"""The jobs that analyse one cell."""

from typing import TYPE_CHECKING, Any

from dpsweep.pipeline.job import RUN
from dpsweep.study.grid import Cell, in_order
from dpsweep.study.names import slug

if TYPE_CHECKING:
    from dpsweep.pipeline.pairing import PairingJobs

_RUN = f"runs/{RUN}/train"


def add_analyses(jobs: "PairingJobs", cell: Cell, selection: str, runs: list[str]) -> dict[str, str]:
    """Returns the folders that hold rows for the tables."""
    settings, folders = jobs.settings, _add_audits(jobs, cell)

    def add(stage: str, part: str, function: str, after: list[str] = runs, **parts: Any) -> str:
        name, folder = cell.name if part == stage else f"{cell.name}_{part}", f"cells/{cell.name}/{part}"
        return jobs.add(stage, name, f"analysis.{function}", folder, selection=selection, after=after, **parts)

    if jobs.corpora:
        vectors = add(
            "represent",
            "represent",
            "represent:represent",
            settings=jobs.layers,
            local=jobs.on_device,
            inputs={"model": jobs.model, "corpora": jobs.corpora, "train": jobs.data["train"], "run": _RUN},
        )
        inputs = {"corpora": jobs.corpora, "vectors": f"runs/{RUN}/represent"}
        folders["measure"] = add(
            "measure", "measure", "measure:measure", [vectors], settings=jobs.layers, inputs=inputs
        )
    if curve := settings.retrieval_curve:
        folders["curve"] = add(
            "measure",
            "curve",
            "measure:measure_curve",
            settings={"name": curve.corpus.name, "layer": curve.layer},
            inputs={"corpus": jobs.curve, "run": _RUN},
        )
    if influence := settings.influence:
        folders["influence"] = add(
            "influence",
            "influence",
            "influence:influence",
            settings={"settings": influence},
            local=jobs.on_device,
            inputs=_run_and_data(jobs, held_out=bool(influence.test_examples or influence.test_ids)),
        )
    if settings.audit and settings.audit.membership_examples:
        folders["membership"] = add(
            "audit",
            "membership",
            "membership:membership",
            settings={"examples": settings.audit.membership_examples},
            local=jobs.on_device,
            inputs=_run_and_data(jobs, held_out=True),
        )
    return folders


def _run_and_data(jobs: "PairingJobs", held_out: bool) -> dict[str, Any]:
    splits = {"train": "train"} | ({"held_out": "test" if "test" in jobs.data else "validation"} if held_out else {})
    data, encoded = ({role: of[split] for role, split in splits.items()} for of in (jobs.data, jobs.encoded))
    return {"model": jobs.model, "data": data, "encoded": encoded, "run": _RUN}


def _add_audits(jobs: "PairingJobs", cell: Cell) -> dict[str, str]:
    """One for each variant's plan. They need no trained run."""
    audit, folders = jobs.settings.audit, {}
    if not (audit and cell.budget.private):
        return {}
    for variant, training in jobs.trainings(cell.strategy).items():
        part = "canaries" + (f"_{slug(variant)}" if variant else "")
        choice = {"learning_rate": in_order(jobs.settings.learning_rates or ())[0], "variant": variant}
        folders[part] = jobs.add(
            "audit",
            f"{cell.name}_{part}",
            "analysis.audit:audit",
            f"cells/{cell.name}/{part}",
            settings={"kind": jobs.sources.kind, "strategy": cell.strategy, "choice": choice, "settings": training}
            | audit.model_dump(include={"canaries", "records"}),
            local=jobs.on_device,
            inputs={
                "model": jobs.model,
                "train": jobs.data["train"],
                "encoded": jobs.encoded["train"],
                "plan": jobs.plans[cell.name, variant],
            },
        )
    return folders
