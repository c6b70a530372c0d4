rule score:
    """Score a cell's predictions, with fairness across languages."""
    input:
        launch.needs("score"),
    output:
        launch.done("score"),
    log:
        launch.log("score"),
    conda:
        ENVIRONMENT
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
    conda:
        ENVIRONMENT
    threads: launch.threads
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
    conda:
        ENVIRONMENT
    threads: launch.threads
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
    conda:
        ENVIRONMENT
    threads: launch.threads
    shell:
        WORKER
