use rule dpsweep_job as score with:
    """Score a cell's predictions, with fairness across languages."""
    input:
        launch.needs(selection=f"{CELL}/select", data=data_splits, runs=cell_runs, tests=cell_tests),
    output:
        launch.result(f"{CELL}/score"),
    log:
        launch.log_file(f"score/{CELL_NAME}"),
    localrule: True


use rule dpsweep_job as reference with:
    """Score TF-IDF with logistic regression, without privacy."""
    input:
        launch.needs(data=data_splits),
    output:
        launch.result("references/tfidf/{task}"),
    log:
        launch.log_file("reference/{task}"),


use rule dpsweep_job as untrained with:
    """Score the model at epsilon 0, before it has seen private data."""
    input:
        launch.needs(model=start_model, data=data_splits, encoded=encoded_splits),
    output:
        launch.result("references/epsilon_0/{task}_{model}"),
    log:
        launch.log_file("untrained/{task}_{model}"),


use rule dpsweep_job as represent with:
    """Embed the parallel corpora with a cell's selected runs."""
    input:
        launch.needs(
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            corpora=analysed_corpora,
            train=TRAINING_DATA,
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.result(f"{CELL}/represent"),
    log:
        launch.log_file(f"represent/{CELL_NAME}"),


use rule dpsweep_job as measure with:
    """Measure multilingual compression from those vectors."""
    input:
        launch.needs(
            for_selected=f"{CELL}/select",
            after=f"{CELL}/represent",
            corpora=analysed_corpora,
            vectors=f"{SELECTED_RUN}/represent",
        ),
    output:
        launch.result(f"{CELL}/measure"),
    log:
        launch.log_file(f"measure/{CELL_NAME}"),


use rule dpsweep_job as represent_baseline with:
    """Embed the parallel corpora with pretrained or random weights."""
    input:
        launch.needs(model=pretrained_model, corpora=analysed_corpora),
    output:
        launch.result("baselines/{task}_{model}_{weights}/represent"),
    log:
        launch.log_file("represent_baseline/{task}_{model}_{weights}"),


use rule dpsweep_job as measure_baseline with:
    """Measure the compression of those weights."""
    input:
        launch.needs(corpora=analysed_corpora, vectors="baselines/{task}_{model}_{weights}/represent"),
    output:
        launch.result("baselines/{task}_{model}_{weights}/measure"),
    log:
        launch.log_file("measure_baseline/{task}_{model}_{weights}"),


use rule dpsweep_job as measure_curve with:
    """Measure retrieval at each validation of a cell's selected runs."""
    input:
        launch.needs(
            for_selected=f"{CELL}/select",
            after=cell_runs,
            corpus=encoded_corpus("curve"),
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.result(f"{CELL}/curve"),
    log:
        launch.log_file(f"measure_curve/{CELL_NAME}"),


use rule dpsweep_job as measure_run_curve with:
    """Do the same for one run, before it is known whether it is selected."""
    input:
        launch.needs(corpus=encoded_corpus("curve"), run=f"{RUN}/train"),
    output:
        launch.result(f"{RUN}/curve"),
    log:
        launch.log_file(f"measure_run_curve/{RUN_NAME}"),


use rule dpsweep_job as influence with:
    """Compute TracIn for a cell's selected runs."""
    input:
        launch.needs(
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            data=with_held_out(data_splits, explains_examples),
            encoded=with_held_out(encoded_splits, explains_examples),
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.result(f"{CELL}/influence"),
    log:
        launch.log_file(f"influence/{CELL_NAME}"),
