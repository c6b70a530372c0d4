rule fetch:
    """Download a model, pin its revision and check our encoder against it."""
    input:
        launch.needs("fetch"),
    output:
        launch.done("fetch"),
    log:
        launch.log("fetch"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("fetch"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule prepare:
    """Download and read one split or one parallel corpus."""
    input:
        launch.needs("prepare"),
    output:
        launch.done("prepare"),
    log:
        launch.log("prepare"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("prepare"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule encode:
    """Turn examples into one model's inputs."""
    input:
        launch.needs("encode"),
    output:
        launch.done("encode"),
    log:
        launch.log("encode"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("encode"),
    params:
        python=PYTHON,
    shell:
        WORKER
