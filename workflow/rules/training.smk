rule calibrate:
    """Find the noise multiplier for one budget."""
    input:
        launch.needs("calibrate"),
    output:
        launch.done("calibrate"),
    log:
        launch.log("calibrate"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("calibrate"),
    params:
        python=PYTHON,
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
    priority: launch.priority("train")
    conda:
        ENVIRONMENT
    threads: launch.threads
    resources:
        **launch.resources.of("train"),
    params:
        python=PYTHON,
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
    priority: launch.priority("evaluate")
    conda:
        ENVIRONMENT
    threads: launch.threads
    resources:
        **launch.resources.of("evaluate"),
    params:
        python=PYTHON,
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
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("select"),
    params:
        python=PYTHON,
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
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("tune"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule prune:
    """Delete the weights of a decided cell's unselected runs."""
    input:
        launch.needs("prune"),
    output:
        launch.done("prune"),
    log:
        launch.log("prune"),
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("prune"),
    params:
        python=PYTHON,
    shell:
        WORKER


rule warm:
    """Make the model that a task starts from out of the best run on a public task."""
    input:
        launch.needs("warm"),
    output:
        launch.done("warm"),
    log:
        launch.log("warm"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources.of("warm"),
    params:
        python=PYTHON,
    shell:
        WORKER
