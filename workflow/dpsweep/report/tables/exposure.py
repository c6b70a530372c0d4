"""How exposed the planted secrets are, by budget and by how often each was planted."""

from collections.abc import Iterator

from dpsweep.report.labels import file_name
from dpsweep.report.results import CELL, Results, groups, values_of
from dpsweep.report.tables.cells import cell_keys, number
from dpsweep.report.tables.layout import Row, Table


def exposure_tables(results: Results) -> Iterator[Table]:
    for keys, of_task in groups(results.exposure, "task"):
        rows, highest = list[Row](), of_task["highest"].max()
        for cell, of_cell in groups(of_task, *CELL):
            for planted, secrets in groups(of_cell.sort_values("repeats", kind="stable"), "repeats"):
                row: Row = {**cell_keys(cell), "times planted": number(planted["repeats"], ",.0f")}
                for name, column in (("exposure", "value"), ("before training", "pretrained")):
                    bits = values_of(secrets, column)
                    row |= {f"mean {name}": number(bits.mean(), ".1f"), f"highest {name}": number(bits.max(), ".1f")}
                row["secrets"] = number(len(secrets), ",.0f")
                rows.append(row)
        legend = (
            f"Each secret is a number of six digits, ranked by its likelihood among {2**highest - 1:,.0f} others. "
            f"Exposure is in bits: {highest:.1f} for a secret that the model ranks first, and about 1.4 by chance, as "
            "for those that were never planted. The pretrained model already favours some numbers, so only a rise "
            "over the exposure before training shows memory. Each copy is a record, so epsilon covers a secret that "
            "is planted once, and holds more loosely for one that is repeated."
        )
        title = f"{keys['task']}: exposure of planted secrets"
        yield Table(
            file_name("exposure", keys["task"]), title, rows, ["model", "strategy", "ε", "times planted"], [legend]
        )
