use rule dpsweep_job as calibrate with:
    """Find the noise multiplier for one budget."""
    input:
        launch.needs(train=TRAINING_DATA),
    output:
        launch.result("plans/{task}_{model}_{plan}"),
    log:
        launch.log_file("calibrate/{task}_{model}_{plan}"),
    localrule: True


use rule dpsweep_job as warm with:
    """Make the model that a task starts from out of the best run on a public task."""
    input:
        launch.needs(
            model=pretrained_model,
            public=lambda scope: scope.setup.public.data["train"],
            private=TRAINING_DATA,
            selection=lambda scope: f"cells/{scope.setup.public.cells[0].name}/select",
            runs=lambda scope: scope.setup.public.runs,
        ),
    output:
        launch.result("warm/{task}_{model}"),
    log:
        launch.log_file("warm/{task}_{model}"),
    localrule: True


use rule dpsweep_job as train with:
    """Fine-tune one run. It never sees the test split."""
    input:
        launch.needs(
            model=start_model,
            data={"train": "data/{task}/train", "validation": "data/{task}/validation"},
            encoded={"train": "encoded/{task}_{model}/train", "validation": "encoded/{task}_{model}/validation"},
            plans=privacy_plans,
            tuned=tuned_choice,
            curve_corpus=encoded_corpus("curve"),
            alignment_corpus=encoded_corpus("alignment"),
            judge=encoder_of_centres,
        ),
    output:
        launch.result("runs/{task}_{model}_{strategy}_{epsilon}_{rate}_seed{seed}{variant}/train"),
    log:
        launch.log_file(f"train/{RUN_NAME}"),


use rule dpsweep_job as evaluate with:
    """Predict the test split with one run."""
    input:
        launch.needs(
            model=start_model,
            train=TRAINING_DATA,
            run=f"{RUN}/train",
            data="data/{task}/test",
            encoded="encoded/{task}_{model}/test",
        ),
    output:
        launch.result(f"{RUN}/evaluate"),
    log:
        launch.log_file(f"evaluate/{RUN_NAME}"),


use rule dpsweep_job as select with:
    """Choose a cell's runs by validation score."""
    input:
        launch.needs(train=TRAINING_DATA, validation=validation_to_score, runs=cell_runs),
    output:
        launch.result("cells/{task}_{model}_{strategy}_{epsilon}/select"),
    log:
        launch.log_file(f"select/{CELL_NAME}"),
    localrule: True


use rule dpsweep_job as compare with:
    """Rank a cell's rates and variants on its first seeds."""
    input:
        launch.needs(train=TRAINING_DATA, validation=validation_to_score, runs=cell_trials),
    output:
        launch.result(f"{CELL}/compare"),
    log:
        launch.log_file(f"compare/{CELL_NAME}"),
    localrule: True


use rule dpsweep_job as tune with:
    """Pass a cell's winning rate on to other seeds and budgets."""
    input:
        launch.needs(selection=ranked_trials),
    output:
        launch.result(f"{CELL}/tune"),
    log:
        launch.log_file(f"tune/{CELL_NAME}"),
    localrule: True


use rule dpsweep_job as sift with:
    """Delete the weights of those runs, up to this one, that can no longer be selected."""
    input:
        launch.needs(
            train=TRAINING_DATA,
            validation=validation_to_score,
            runs=cell_runs,
            curves=early_curves,
            after={"tests": cell_tests, "rows": cell_samples},
        ),
    output:
        launch.result(f"{RUN}/sift"),
    log:
        launch.log_file(f"sift/{RUN_NAME}"),
    localrule: True


use rule dpsweep_job as prune with:
    """Delete the weights of a decided cell's unselected runs, or of all that have been analysed."""
    input:
        launch.needs(
            selection=f"{CELL}/select",
            runs=cell_runs,
            after={"tests": cell_tests, "rows": cell_samples, "analyses": last_analyses, "sifted": last_sift},
        ),
    output:
        launch.result(f"{CELL}/prune"),
    log:
        launch.log_file(f"prune/{CELL_NAME}"),
    localrule: True
