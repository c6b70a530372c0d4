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
