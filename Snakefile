"""Runs the study given by --configfile, or the demo. `dpsweep run STUDY` starts this file from any folder."""

import sys

from snakemake.utils import min_version

from dpsweep.pipeline.launch import Launch

min_version("9.20")

launch = Launch.from_snakemake(config, workflow.config_settings.configfiles, workflow.config_settings.config)
if workflow.is_main_process:
    launch.derive_markers()

PYTHON = sys.executable
WORKER = "{PYTHON:q} -m dpsweep.pipeline.worker {output:q} {log:q}"
ENVIRONMENT = workflow.basedir + "/envs/environment.yaml"


onstart:
    launch.start(workflow.dag_settings.forcerun, workflow.dag_settings.forceall)


rule all:
    input:
        launch.everything,


include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/report.smk"
