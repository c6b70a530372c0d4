rule tabulate:
    """Write the tables."""
    input:
        launch.needs("tabulate"),
    output:
        launch.done("tabulate"),
    log:
        launch.log("tabulate"),
    conda:
        ENVIRONMENT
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
    conda:
        ENVIRONMENT
    shell:
        WORKER
