# Runs the study given by --configfile, or the demo. `dpsweep run STUDY` starts this file from any folder.

from pathlib import Path

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from dpsweep.pipeline.launch import Launch
from dpsweep.report.attachments import attachments

min_version("9.27")

launch = Launch.from_snakemake(config, workflow)

PYTHON = launch.python(conda=DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method)
WORKER = "{params.python} -m dpsweep.pipeline.worker {output:q} {log:q}"
ENVIRONMENT = Path(workflow.basedir, "envs", "environment.yaml")


onstart:
    launch.start(workflow.dag_settings.forcerun, workflow.dag_settings.forceall)


rule all:
    input:
        launch.everything,
        [report(path, category=category) for category, path in attachments(launch.root, launch.everything)],


include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/privacy.smk"
include: "workflow/rules/report.smk"
