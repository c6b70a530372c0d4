rule score:
    """Score a cell's predictions, with fairness across languages."""
    input:
        launch.needs("score"),
    output:
        launch.done("score"),
    log:
        launch.log("score"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("score"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule represent:
    """Embed the parallel corpora at the chosen layers."""
    input:
        launch.needs("represent"),
    output:
        launch.done("represent"),
    log:
        launch.log("represent"),
    priority: launch.priority("represent")
    conda:
        ENVIRONMENT
    threads: launch.threads
    resources:
        **launch.resources.of("represent"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule measure:
    """Measure multilingual compression from saved vectors."""
    input:
        launch.needs("measure"),
    output:
        launch.done("measure"),
    log:
        launch.log("measure"),
    priority: launch.priority("measure")
    conda:
        ENVIRONMENT
    threads: launch.threads
    resources:
        **launch.resources.of("measure"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule influence:
    """Compute TracIn for a cell's selected runs."""
    input:
        launch.needs("influence"),
    output:
        launch.done("influence"),
    log:
        launch.log("influence"),
    priority: launch.priority("influence")
    conda:
        ENVIRONMENT
    threads: launch.threads
    resources:
        **launch.resources.of("influence"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule reference:
    """Score TF-IDF with logistic regression, without privacy."""
    input:
        launch.needs("reference"),
    output:
        launch.done("reference"),
    log:
        launch.log("reference"),
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("reference"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule untrained:
    """Score the model at epsilon 0, before it has seen private data."""
    input:
        launch.needs("untrained"),
    output:
        launch.done("untrained"),
    log:
        launch.log("untrained"),
    conda:
        ENVIRONMENT
    threads: launch.threads
    resources:
        **launch.resources.of("untrained"),
    params:
        python=PYTHON,
    shell:
        WORKER
