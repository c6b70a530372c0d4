use rule dpsweep_job as tabulate with:
    """Write the tables."""
    input:
        launch.needs(
            privacy="privacy",
            data=task_data,
            encoded=per_setup(lambda setup: setup.encoded),
            cells=lambda scope: {cell.name: cell_rows(cell, own) for own in scope.sweep.setups for cell in own.cells},
            baselines=per_setup(untuned_models),
            references=per_setup(references),
        ),
    output:
        launch.result("tables"),
        [launch.result("tables", name) for name in ("runs.csv", "scores.csv", "summary.csv")],
    log:
        launch.log_file("tabulate/tabulate"),
    localrule: True


use rule dpsweep_job as plot with:
    """Draw the figures."""
    input:
        launch.needs(tables="tables"),
    output:
        launch.result("figures"),
    log:
        launch.log_file("plot/plot"),
    localrule: True


use rule dpsweep_job as report with:
    """Write report.html. It quotes the hashes of the data files, which can change while no table does."""
    input:
        launch.needs(tables="tables", figures="figures", after=task_data),
    output:
        launch.result(PAGE),
        report(launch.result(PAGE, "report.html"), category="Report"),
    log:
        launch.log_file("report/report"),
    localrule: True
