rule calibrate:
    """Find the noise multiplier for one budget."""
    input:
        **launch.needs(
            "calibrate",
            train=TRAINING_DATA,
        ),
    output:
        launch.record("calibrate", "plans/{task}_{model}_{plan}"),
    log:
        launch.log("calibrate"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("calibrate"),
    params:
        worker=launch.worker("calibrate"),
    shell:
        "{params.worker} {log:q}"


rule warm:
    """Make the model that a task starts from out of the best run on a public task."""
    input:
        **launch.needs(
            "warm",
            model=pretrained_model,
            public=lambda wildcards: sweep.setup(wildcards).public.data["train"],
            private=TRAINING_DATA,
            selection=lambda wildcards: f"cells/{sweep.setup(wildcards).public.cells[0].name}/select",
            runs=lambda wildcards: sweep.setup(wildcards).public.runs,
        ),
    output:
        launch.record("warm", "warm/{task}_{model}"),
    log:
        launch.log("warm"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("warm"),
    params:
        worker=launch.worker("warm"),
    shell:
        "{params.worker} {log:q}"


rule train:
    """Fine-tune one run. It never sees the test split."""
    input:
        **launch.needs(
            "train",
            model=start_model,
            data={"train": "data/{task}/train", "validation": "data/{task}/validation"},
            encoded={"train": "encoded/{task}_{model}/train", "validation": "encoded/{task}_{model}/validation"},
            plans=privacy_plans,
            tuned=tuned_choice,
            curve_corpus=encoded_corpus("curve"),
            alignment_corpus=encoded_corpus("alignment"),
        ),
    output:
        launch.record("train", "runs/{task}_{model}_{strategy}_{epsilon}_{rate}_seed{seed}{variant}/train"),
    log:
        launch.log("train"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("train"),
    params:
        worker=launch.worker("train"),
    shell:
        "{params.worker} {log:q}"


rule evaluate:
    """Predict the test split with one run."""
    input:
        **launch.needs(
            "evaluate",
            model=start_model,
            train=TRAINING_DATA,
            run=f"{RUN}/train",
            data="data/{task}/test",
            encoded="encoded/{task}_{model}/test",
        ),
    output:
        launch.record("evaluate", f"{RUN}/evaluate"),
    log:
        launch.log("evaluate"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("evaluate"),
    params:
        worker=launch.worker("evaluate"),
    shell:
        "{params.worker} {log:q}"


rule select:
    """Choose a cell's runs by validation score."""
    input:
        **launch.needs(
            "select",
            train=TRAINING_DATA,
            validation=validation_to_score,
            runs=cell_runs,
        ),
    output:
        launch.record("select", "cells/{task}_{model}_{strategy}_{epsilon}/select"),
    log:
        launch.log("select"),
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("select"),
    params:
        worker=launch.worker("select"),
    shell:
        "{params.worker} {log:q}"


rule compare:
    """Rank a cell's rates and variants on its first seeds."""
    input:
        **launch.needs(
            "compare",
            train=TRAINING_DATA,
            validation=validation_to_score,
            runs=cell_trials,
        ),
    output:
        launch.record("compare", f"{CELL}/compare"),
    log:
        launch.log("compare"),
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("compare"),
    params:
        worker=launch.worker("compare"),
    shell:
        "{params.worker} {log:q}"


rule tune:
    """Pass a cell's winning rate on to other seeds and budgets."""
    input:
        **launch.needs(
            "tune",
            selection=ranked_trials,
        ),
    output:
        launch.record("tune", f"{CELL}/tune"),
    log:
        launch.log("tune"),
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("tune"),
    params:
        worker=launch.worker("tune"),
    shell:
        "{params.worker} {log:q}"


rule prune:
    """Delete the weights of a decided cell's unselected runs."""
    input:
        **launch.needs(
            "prune",
            selection=f"{CELL}/select",
            runs=cell_runs,
            after=cell_tests,
        ),
    output:
        launch.record("prune", f"{CELL}/prune"),
    log:
        launch.log("prune"),
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("prune"),
    params:
        worker=launch.worker("prune"),
    shell:
        "{params.worker} {log:q}"
