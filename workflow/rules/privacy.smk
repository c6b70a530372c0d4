rule audit:
    """Attack a budget with canaries. It needs no trained run."""
    input:
        **launch.needs(
            "audit",
            model=start_model,
            train=TRAINING_DATA,
            encoded="encoded/{task}_{model}/train",
            plan=audited_plan,
        ),
    output:
        launch.record("audit", f"{CELL}/canaries{{variant}}"),
    log:
        launch.log("audit"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("audit"),
    params:
        worker=launch.worker("audit"),
    shell:
        "{params.worker} {log:q}"


rule membership:
    """Attack a cell's selected runs by their losses."""
    input:
        **launch.needs(
            "membership",
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            data=with_held_out(data_splits),
            encoded=with_held_out(encoded_splits),
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.record("membership", f"{CELL}/membership"),
    log:
        launch.log("membership"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("membership"),
    params:
        worker=launch.worker("membership"),
    shell:
        "{params.worker} {log:q}"


rule exposure:
    """Measure how well a cell's selected runs remember the secrets that were planted."""
    input:
        **launch.needs(
            "exposure",
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            train=TRAINING_DATA,
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.record("exposure", f"{CELL}/exposure"),
    log:
        launch.log("exposure"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("exposure"),
    params:
        worker=launch.worker("exposure"),
    shell:
        "{params.worker} {log:q}"


rule noisy_scores:
    """Score a run that is to be released on the test people, with noise."""
    input:
        **launch.needs(
            "noisy_scores",
            train=TRAINING_DATA,
            test="data/{task}/test",
            run=f"{RUN}/train",
            predictions=f"{RUN}/evaluate",
        ),
    output:
        launch.record("noisy_scores", f"{RUN}/noisy_scores"),
    log:
        launch.log("noisy_scores"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("noisy_scores"),
    params:
        worker=launch.worker("noisy_scores"),
    shell:
        "{params.worker} {log:q}"


rule statement:
    """State what can be claimed of each run and of the study."""
    input:
        **launch.needs(
            "statement",
            data=per_setup(lambda setup: setup.data["train"]),
            validation=per_setup(lambda setup: setup.data["validation"]),
            runs=per_setup(lambda setup: setup.runs),
            scores=per_setup(lambda setup: setup.noisy_scores),
        ),
    output:
        launch.record("statement", "privacy"),
    log:
        launch.log("statement"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("statement"),
    params:
        worker=launch.worker("statement"),
    shell:
        "{params.worker} {log:q}"


rule export:
    """Write a release: the model, its noisy scores and its statement."""
    input:
        **launch.needs(
            "export",
            run=lambda wildcards: next(iter(sweep.setup(wildcards).runs.values())),
            after="privacy",
        ),
    output:
        launch.record("export", "release/{task}"),
    log:
        launch.log("export"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("export"),
    params:
        worker=launch.worker("export"),
    shell:
        "{params.worker} {log:q}"
