rule score:
    """Score a cell's predictions, with fairness across languages."""
    input:
        **launch.needs(
            "score",
            selection=f"{CELL}/select",
            data=data_splits,
            runs=cell_runs,
            tests=cell_tests,
        ),
    output:
        launch.record("score", f"{CELL}/score"),
    log:
        launch.log("score"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("score"),
    params:
        worker=launch.worker("score"),
    shell:
        "{params.worker} {log:q}"


rule reference:
    """Score TF-IDF with logistic regression, without privacy."""
    input:
        **launch.needs(
            "reference",
            data=data_splits,
        ),
    output:
        launch.record("reference", "references/tfidf/{task}"),
    log:
        launch.log("reference"),
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("reference"),
    params:
        worker=launch.worker("reference"),
    shell:
        "{params.worker} {log:q}"


rule untrained:
    """Score the model at epsilon 0, before it has seen private data."""
    input:
        **launch.needs(
            "untrained",
            model=start_model,
            data=data_splits,
            encoded=encoded_splits,
        ),
    output:
        launch.record("untrained", "references/epsilon_0/{task}_{model}"),
    log:
        launch.log("untrained"),
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("untrained"),
    params:
        worker=launch.worker("untrained"),
    shell:
        "{params.worker} {log:q}"


rule represent:
    """Embed the parallel corpora with a cell's selected runs."""
    input:
        **launch.needs(
            "represent",
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            corpora=analysed_corpora,
            train=TRAINING_DATA,
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.record("represent", f"{CELL}/represent"),
    log:
        launch.log("represent"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("represent"),
    params:
        worker=launch.worker("represent"),
    shell:
        "{params.worker} {log:q}"


rule measure:
    """Measure multilingual compression from those vectors."""
    input:
        **launch.needs(
            "measure",
            for_selected=f"{CELL}/select",
            after=f"{CELL}/represent",
            corpora=analysed_corpora,
            vectors=f"{SELECTED_RUN}/represent",
        ),
    output:
        launch.record("measure", f"{CELL}/measure"),
    log:
        launch.log("measure"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("measure"),
    params:
        worker=launch.worker("measure"),
    shell:
        "{params.worker} {log:q}"


rule represent_baseline:
    """Embed the parallel corpora with pretrained or random weights."""
    input:
        **launch.needs(
            "represent_baseline",
            model=pretrained_model,
            corpora=analysed_corpora,
        ),
    output:
        launch.record("represent_baseline", "baselines/{task}_{model}_{weights}/represent"),
    log:
        launch.log("represent_baseline"),
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("represent_baseline"),
    params:
        worker=launch.worker("represent_baseline"),
    shell:
        "{params.worker} {log:q}"


rule measure_baseline:
    """Measure the compression of those weights."""
    input:
        **launch.needs(
            "measure_baseline",
            corpora=analysed_corpora,
            vectors="baselines/{task}_{model}_{weights}/represent",
        ),
    output:
        launch.record("measure_baseline", "baselines/{task}_{model}_{weights}/measure"),
    log:
        launch.log("measure_baseline"),
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("measure_baseline"),
    params:
        worker=launch.worker("measure_baseline"),
    shell:
        "{params.worker} {log:q}"


rule measure_curve:
    """Measure retrieval at each validation of a cell's selected runs."""
    input:
        **launch.needs(
            "measure_curve",
            for_selected=f"{CELL}/select",
            after=cell_runs,
            corpus=encoded_corpus("curve"),
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.record("measure_curve", f"{CELL}/curve"),
    log:
        launch.log("measure_curve"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("measure_curve"),
    params:
        worker=launch.worker("measure_curve"),
    shell:
        "{params.worker} {log:q}"


rule influence:
    """Compute TracIn for a cell's selected runs."""
    input:
        **launch.needs(
            "influence",
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            data=with_held_out(data_splits, explains_examples),
            encoded=with_held_out(encoded_splits, explains_examples),
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.record("influence", f"{CELL}/influence"),
    log:
        launch.log("influence"),
    priority: launch.priority
    conda:
        ENVIRONMENT
    threads: sweep.study.compute.threads
    resources:
        **launch.resources("influence"),
    params:
        worker=launch.worker("influence"),
    shell:
        "{params.worker} {log:q}"
