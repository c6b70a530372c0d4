rule fetch:
    """Download a model, pin its revision and check our encoder against it."""
    input:
        **launch.needs("fetch"),
    output:
        launch.record("fetch", "models/{checkpoint}"),
    log:
        launch.log("fetch"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("fetch"),
    params:
        worker=launch.worker("fetch"),
    shell:
        "{params.worker} {log:q}"


rule prepare:
    """Download and read one split. The others take their labels from the training split."""
    input:
        **launch.needs(
            "prepare",
            train=lambda wildcards: None if wildcards["split"] == "train" else TRAINING_DATA,
        ),
    output:
        launch.record("prepare", "data/{task}/{split}"),
    log:
        launch.log("prepare"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("prepare"),
    params:
        worker=launch.worker("prepare"),
    shell:
        "{params.worker} {log:q}"


rule prepare_corpus:
    """Download and read one parallel corpus."""
    input:
        **launch.needs("prepare_corpus"),
    output:
        launch.record("prepare_corpus", "corpora/{task}_{model}/{corpus}"),
    log:
        launch.log("prepare_corpus"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("prepare_corpus"),
    params:
        worker=launch.worker("prepare_corpus"),
    shell:
        "{params.worker} {log:q}"


rule encode:
    """Turn a split into one model's inputs."""
    input:
        **launch.needs(
            "encode",
            train=TRAINING_DATA,
            data="data/{task}/{split}",
            model=pretrained_model,
        ),
    output:
        launch.record("encode", "encoded/{task}_{model}/{split}"),
    log:
        launch.log("encode"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("encode"),
    params:
        worker=launch.worker("encode"),
    shell:
        "{params.worker} {log:q}"


rule encode_corpus:
    """Turn a parallel corpus into one model's inputs."""
    input:
        **launch.needs(
            "encode_corpus",
            corpus="corpora/{task}_{model}/{corpus}",
            model=pretrained_model,
        ),
    output:
        launch.record("encode_corpus", "encoded/{task}_{model}/{corpus}"),
    log:
        launch.log("encode_corpus"),
    priority: 50
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **launch.resources("encode_corpus"),
    params:
        worker=launch.worker("encode_corpus"),
    shell:
        "{params.worker} {log:q}"
