rule calibrate:
    """Find the noise multiplier for one budget."""
    input:
        launch.needs("calibrate"),
    output:
        launch.done("calibrate"),
    log:
        launch.log("calibrate"),
    priority: 50
    conda:
        ENVIRONMENT
    shell:
        WORKER


rule train:
    """Fine-tune one run."""
    input:
        launch.needs("train"),
    output:
        launch.done("train"),
    log:
        launch.log("train"),
    conda:
        ENVIRONMENT
    threads: launch.threads
    shell:
        WORKER


rule evaluate:
    """Predict the test split with one run."""
    input:
        launch.needs("evaluate"),
    output:
        launch.done("evaluate"),
    log:
        launch.log("evaluate"),
    conda:
        ENVIRONMENT
    threads: launch.threads
    shell:
        WORKER


rule select:
    """Choose a cell's runs by validation score."""
    input:
        launch.needs("select"),
    output:
        launch.done("select"),
    log:
        launch.log("select"),
    priority: 10
    conda:
        ENVIRONMENT
    shell:
        WORKER


rule tune:
    """Pass a cell's winning rate on to other budgets."""
    input:
        launch.needs("tune"),
    output:
        launch.done("tune"),
    log:
        launch.log("tune"),
    priority: 10
    conda:
        ENVIRONMENT
    shell:
        WORKER
