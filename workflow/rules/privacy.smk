use rule dpsweep_job as audit with:
    """Attack a budget with canaries. It needs no trained run."""
    input:
        launch.needs(
            model=start_model,
            train=TRAINING_DATA,
            encoded="encoded/{task}_{model}/train",
            plan=lambda scope: scope.setup.plans[scope.cell.name, scope.variant],
        ),
    output:
        launch.result(f"{CELL}/canaries{{variant}}"),
    log:
        launch.log_file(f"audit/{CELL_NAME}_canaries{{variant}}"),


use rule dpsweep_job as membership with:
    """Attack a cell's selected runs by their losses."""
    input:
        launch.needs(
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            data=with_held_out(data_splits),
            encoded=with_held_out(encoded_splits),
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.result(f"{CELL}/membership"),
    log:
        launch.log_file(f"membership/{CELL_NAME}"),


use rule dpsweep_job as exposure with:
    """Measure how well a cell's selected runs remember the secrets that were planted."""
    input:
        launch.needs(
            for_selected=f"{CELL}/select",
            after=cell_runs,
            model=start_model,
            train=TRAINING_DATA,
            run=f"{SELECTED_RUN}/train",
        ),
    output:
        launch.result(f"{CELL}/exposure"),
    log:
        launch.log_file(f"exposure/{CELL_NAME}"),


use rule dpsweep_job as noisy_scores with:
    """Score a run that is to be released on the test people, with noise."""
    input:
        launch.needs(train=TRAINING_DATA, test="data/{task}/test", run=f"{RUN}/train", predictions=f"{RUN}/evaluate"),
    output:
        launch.result(f"{RUN}/noisy_scores"),
    log:
        launch.log_file(f"noisy_scores/{RUN_NAME}"),
    localrule: True


use rule dpsweep_job as statement with:
    """State what can be claimed of each run and of the study."""
    input:
        launch.needs(
            data=per_setup(lambda setup: setup.data["train"]),
            validation=per_setup(lambda setup: setup.data["validation"]),
            runs=per_setup(lambda setup: setup.runs),
            scores=per_setup(lambda setup: setup.noisy_scores),
        ),
    output:
        launch.result("privacy"),
    log:
        launch.log_file("statement/statement"),
    localrule: True


use rule dpsweep_job as export with:
    """Write a release: the model, its noisy scores and its statement."""
    input:
        launch.needs(
            run=lambda scope: next(iter(scope.setup.runs.values())),
            after={"statement": "privacy", "rows": lambda scope: scope.setup.samples},
        ),
    output:
        launch.result("release/{task}"),
    log:
        launch.log_file("export/{task}"),
    localrule: True
