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


rule noisy_scores:
    """Score a run that is to be released on the test people, with noise."""
    input:
        launch.needs("noisy_scores"),
    output:
        launch.done("noisy_scores"),
    log:
        launch.log("noisy_scores"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("noisy_scores"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule export:
    """Write a release: the model, its noisy scores and its statement."""
    input:
        launch.needs("export"),
    output:
        launch.done("export"),
    log:
        launch.log("export"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("export"),
    params:
        python=PYTHON,
    shell:
        WORKER
