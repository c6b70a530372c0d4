rule tabulate:
    """Write the tables."""
    input:
        **launch.needs(
            "tabulate",
            privacy="privacy",
            data=task_data,
            encoded=per_setup(lambda setup: setup.encoded),
            cells={cell.name: cell_rows(cell) for cell in sweep.cells},
            baselines=per_setup(untuned_models),
            references=per_setup(references),
        ),
    output:
        launch.record("tabulate", "tables"),
        [launch.path("tables", name) for name in ("runs.csv", "scores.csv", "summary.csv")],
    log:
        launch.log("tabulate"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("tabulate"),
    params:
        worker=launch.worker("tabulate"),
    shell:
        "{params.worker} {log:q}"


rule plot:
    """Draw the figures."""
    input:
        **launch.needs(
            "plot",
            tables="tables",
        ),
    output:
        launch.record("plot", "figures"),
    log:
        launch.log("plot"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("plot"),
    params:
        worker=launch.worker("plot"),
    shell:
        "{params.worker} {log:q}"


rule report:
    """Write report.html. It quotes the hashes of the data files, which can change while no table does."""
    input:
        **launch.needs(
            "report",
            tables="tables",
            figures="figures",
            after=task_data,
        ),
    output:
        launch.record("report", PAGE),
        report(launch.path(PAGE, "report.html"), category="Report"),
    log:
        launch.log("report"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("report"),
    params:
        worker=launch.worker("report"),
    shell:
        "{params.worker} {log:q}"


rule result_file:
    """Make any other file of a result a target, and an input for other rules. The job that owns its folder writes it."""
    input:
        launch.owner,
    output:
        update(f"{launch.root}/{{file}}"),
    log:
        f"{launch.root}/logs/result_file/{{file}}.log",
    wildcard_constraints:
        file=launch.other_files,
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        "test -e {output:q} || (echo This study makes no {output:q} | tee {log:q}; false)"


ruleorder: tabulate > result_file
