# Runs the study that the config names or is, or else the demo. Another workflow can `include:` this file, or use it
# as a `module`: see docs/guides/running.md.

from snakemake.utils import min_version

from dpsweep.pipeline.launch import Launch

min_version("9.27")

launch = Launch(config, workflow)


include: "workflow/rules/common.smk"


if ALONE:

    onstart:
        launch.start()


rule all:
    name:
        "all" if ALONE or not workflow.modifier.is_main_snakefile() else "dpsweep_all"
    input:
        everything,


rule dpsweep_job:
    """The rule of each stage is built on this one, which takes a job's resources from the stage's record."""
    log:
        launch.log_file("job"),
    wildcard_constraints:
        **launch.graph.constraints,
    priority: launch.by_job(launch.resources.priority)
    conda:
        ENVIRONMENT
    threads: launch.by_job(launch.resources.threads)
    resources:
        **launch.resources.directives(launch.by_job),
    params:
        worker=launch.worker,
    shell:
        "{params.worker} {log:q}"


include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/synthesis.smk"
include: "workflow/rules/privacy.smk"
include: "workflow/rules/report.smk"


launch.connect(rules)


rule result_file:
    """Make any other file of a result a target, and an input for other rules. The job that owns its folder writes it."""
    input:
        launch.owner,
    output:
        update(f"{launch.root}/{{file}}"),
    log:
        launch.log_file("result_file/{file}"),
    wildcard_constraints:
        file=launch.other_files,
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        "test -e {output:q} || (echo This study makes no {output:q} | tee {log:q}; false)"


ruleorder: tabulate > result_file
