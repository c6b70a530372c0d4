"""The mechanisms of the privacy statement, the audit, the membership attack, and the exposure of secrets."""

import math
from typing import Any

from dpsweep.metrics.audit import contradicts, stronger
from dpsweep.report.labels import file_name, metric_label
from dpsweep.report.results import CELL, MEMBERSHIP_METRICS, Results, groups, values_of, where
from dpsweep.report.tables.cells import SPREAD, average, cell_keys, count, lower_bound, number, upper_bound
from dpsweep.report.tables.layout import CELL_KEYS, Row, Table

_KEYS = ["task", *CELL_KEYS]
# Each column's key in the statement, and its format.
_PLAN = {
    "runs": ("runs", ",.0f"),
    "records": ("records", ",.0f"),
    "sampling rate": ("sampling_rate", ".4g"),
    "steps": ("steps", ",.0f"),
    "noise multiplier": ("noise_multiplier", ".4g"),
    "clip norm": ("clip_norm", "g"),
    "delta": ("delta", "g"),
}
_BOUNDS = {"epsilon spent": "epsilon_spent", "epsilon by RDP": "epsilon_rdp", "epsilon by PRV": "epsilon_prv"}


def _float(value: Any) -> float:
    return math.nan if value is None else float(value)


def mechanisms_table(results: Results) -> Table:
    mechanisms, rows = results.statement.get("mechanisms", []), []
    variants = any(run["variant"] for run in mechanisms)
    grouped = any(_float(run.get("group_size")) > 1 for run in mechanisms)
    centred = any(run.get("mean_noise_multiplier") for run in mechanisms)
    bounds = {name: key for name, key in _BOUNDS.items() if any(run.get(key) for run in mechanisms)}
    for run in mechanisms:
        row: Row = {"task": run["task"], "model": run["model"]}
        row |= {"variant": run["variant"] or ""} if variants else {}
        row |= {"record": run["privacy_unit"] or "", "randomness": run["randomness"] or ""}
        row["ε"] = upper_bound(_float(run["epsilon"]))
        row |= {name: number(_float(run[key]), style) for name, (key, style) in _PLAN.items() if key in run}
        if centred:
            row["noise multiplier of the mean"] = number(_float(run.get("mean_noise_multiplier")), ".4g")
        row |= {name: upper_bound(_float(run.get(key))) for name, key in bounds.items()}
        if curve := run.get("attack_curve"):
            row["members found at 1% false alarms"] = upper_bound(dict(curve)[0.01])
        if grouped:
            row["group size"] = count(_float(run["group_size"]))
            row["group epsilon"] = upper_bound(_float(run["group_epsilon"]))
        rows.append(row)
    legend = (
        "ε is the budget that was asked for. "
        + "Epsilon spent is what one run can claim. " * ("epsilon spent" in bounds)
        + "RDP and PRV are two ways to bound what one run spent; both are valid, so the smaller holds. "
        * ("epsilon by RDP" in bounds)
        + "Epsilons are rounded up. No test that wrongly flags 1% of outsiders finds a larger share of members "
        "than is given here."
    )
    keys = ["task", "model", *["variant"] * variants, "record", "randomness", "ε"]
    return Table("mechanisms", "The guarantee of one run", rows, keys, [legend])


def audit_table(results: Results) -> Table:
    audits, rows, highlights = results.audit.to_dict("records"), [], {}
    for index, audit in enumerate(audits):
        row: Row = {"task": audit["task"], **cell_keys(audit)}
        row |= {"variant": audit["variant"]} if any(other["variant"] for other in audits) else {}
        row["claimed epsilon"] = upper_bound(audit["claimed_epsilon"])
        row["lower bound"] = lower_bound(audit["lower_bound"])
        row["highest possible"] = lower_bound(audit["highest_bound"])
        row["f-DP bound"] = lower_bound(audit.get("gaussian_lower_bound", math.nan))
        row["highest possible by f-DP"] = lower_bound(audit.get("gaussian_highest_bound", math.nan))
        row["delta"] = number(audit["delta"], "g")
        row |= {name: count(audit[name]) for name in ("canaries", "guesses", "correct")}
        row["outcome"] = "within the claim" if math.isfinite(audit["claimed_epsilon"]) else "nothing claimed"
        if stronger(audit, "highest_bound") <= audit["claimed_epsilon"]:
            row["outcome"] = "too weak to test the claim"
        if contradicts(audit):
            row["outcome"], highlights[index] = "ABOVE THE CLAIM", "bad"
        rows.append(row)
    legend = (
        "The true epsilon is at least the lower bound, with 95% confidence; the bound is rounded down. A bound "
        "above the claim is evidence that the guarantee is broken. One below it does not prove the guarantee. "
        "The highest possible bound is the one that perfect guesses would give. The f-DP bound reads the same "
        "guesses more sharply, by assuming that the mechanism's trade-off curve is that of Gaussian noise."
    )
    return Table("audit_bounds", "Audit: claimed epsilon and measured lower bound", rows, _KEYS, [legend], highlights)


def membership_table(results: Results) -> Table:
    rows = []
    for cell, runs in groups(results.membership, *CELL):
        row: Row = {"task": cell["task"], **cell_keys(cell)}
        row |= {metric_label(name): average(values_of(where(runs, metric=name)), ".3f") for name in MEMBERSHIP_METRICS}
        if not results.shared:
            row |= {name.replace("_", "-"): count(runs[name].min()) for name in ("members", "non_members")}
        rows.append(row)
    legend = (
        "The attack guesses that an example with a low loss was trained on. Guessing blindly gives an AUC of 0.5 "
        "and 0.01 true positives. A stronger attack may do better, so low values prove nothing."
    )
    return Table("membership_attack", "Membership attack", rows, _KEYS, [SPREAD, legend])


def exposure_table(results: Results, task: str) -> Table:
    of_task, rows = where(results.exposure, task=task), list[Row]()
    highest = max(values_of(of_task, "highest"), default=0)
    for cell, of_cell in groups(of_task, *CELL):
        for planted, secrets in groups(of_cell.sort_values("repeats", kind="stable"), "repeats"):
            row: Row = {**cell_keys(cell), "times planted": count(planted["repeats"])}
            for name, column in (("exposure", "value"), ("before training", "pretrained")):
                bits = values_of(secrets, column)
                row |= {f"mean {name}": number(bits.mean(), ".1f"), f"highest {name}": number(bits.max(), ".1f")}
            row["secrets"] = count(len(secrets))
            rows.append(row)
    legend = (
        f"Each secret is a number of six digits, ranked by its likelihood among {2**highest - 1:,.0f} others. "
        f"Exposure is in bits: {highest:.1f} for a secret that the model ranks first, and about 1.4 by chance, as "
        "for those that were never planted. The pretrained model already favours some numbers, so only a rise "
        "over the exposure before training shows memory. Each copy is a record, so epsilon covers a secret that "
        "is planted once, and holds more loosely for one that is repeated."
    )
    title = f"{task}: exposure of planted secrets"
    return Table(file_name("exposure", task), title, rows, [*CELL_KEYS, "times planted"], [legend])
