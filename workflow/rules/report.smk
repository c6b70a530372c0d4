rule tabulate:
    """Write the tables."""
    input:
        launch.needs("tabulate"),
    output:
        launch.done("tabulate"),
    log:
        launch.log("tabulate"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("tabulate"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule plot:
    """Draw the figures."""
    input:
        launch.needs("plot"),
    output:
        launch.done("plot"),
    log:
        launch.log("plot"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("plot"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule report:
    """Write report.html."""
    input:
        launch.needs("report"),
    output:
        launch.done("report"),
    log:
        launch.log("report"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("report"),
    params:
        python=PYTHON,
    shell:
        WORKER
