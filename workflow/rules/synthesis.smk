use rule dpsweep_job as synthesize with:
    """Write synthetic rows with one run."""
    input:
        launch.needs(model=start_model, train=TRAINING_DATA, run=f"{RUN}/train"),
    output:
        launch.result(f"{RUN}/synthesize"),
    log:
        launch.log_file(f"synthesize/{RUN_NAME}"),


use rule dpsweep_job as synthesize_untuned with:
    """Write rows from the names of the labels alone, with the model that has seen no private data."""
    input:
        launch.needs(model=start_model, train=TRAINING_DATA),
    output:
        launch.result("references/untuned/{task}_{model}"),
    log:
        launch.log_file("synthesize_untuned/{task}_{model}"),


use rule dpsweep_job as judge with:
    """Train classifiers on the synthetic rows of a cell's selected runs, and test them on real people."""
    input:
        launch.needs(
            for_selected=f"{CELL}/select",
            after=cell_samples,
            model=lambda scope: scope.setup.judge_fetched,
            data=with_held_out(data_splits),
            run=f"{SELECTED_RUN}/train",
            synthetic=f"{SELECTED_RUN}/synthesize",
            untuned="references/untuned/{task}_{model}",
        ),
    output:
        launch.result(f"{CELL}/judge"),
    log:
        launch.log_file(f"judge/{CELL_NAME}"),
