rule statement:
    """State what can be claimed of each run and of the study."""
    input:
        launch.needs("statement"),
    output:
        launch.done("statement"),
    log:
        launch.log("statement"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("statement"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule audit:
    """Attack a budget with canaries, or a cell's selected runs by their losses."""
    input:
        launch.needs("audit"),
    output:
        launch.done("audit"),
    log:
        launch.log("audit"),
    priority: launch.priority("audit")
    conda:
        ENVIRONMENT
    threads: launch.threads
    resources:
        **launch.resources.of("audit"),
    params:
        python=PYTHON,
    shell:
        WORKER
