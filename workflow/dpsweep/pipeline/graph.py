"""A study's jobs, as Snakemake finds them in the rules."""

import logging
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs
from snakemake.api import SnakemakeApi
from snakemake.settings.enums import Quietness
from snakemake.settings.types import OutputSettings, ResourceSettings

from dpsweep.files import usable_folder
from dpsweep.pipeline.config import Given
from dpsweep.pipeline.job import Job
from dpsweep.pipeline.launch import LISTING, Launch
from dpsweep.pipeline.reasons import Reasons
from dpsweep.pipeline.sweep import Sweep
from dpsweep.provenance import FILE_NAME
from dpsweep.study.load import workflow_root


class Graph(Sweep):
    @cached_property
    def jobs(self) -> dict[str, Job]:
        """By their folders, each after those that it needs."""
        usable_folder(platformdirs.user_cache_path("snakemake"), "HOME or XDG_CACHE_HOME")
        launch, quiet = Launch(Given(self)), OutputSettings(quiet={Quietness.ALL}, dryrun=True)
        listing = LISTING.set(launch)
        logging.disable(logging.INFO)
        try:
            # In an empty folder, where Snakemake leaves its own files and finds no results to weigh.
            with TemporaryDirectory() as empty, SnakemakeApi(quiet) as api:
                loaded = api.workflow(
                    ResourceSettings(cores=1), snakefile=workflow_root() / "Snakefile", workdir=Path(empty)
                )
                loaded.dag()
                workflow = loaded._workflow
                workflow._prepare_dag(forceall=True, ignore_incomplete=True, lock_warn_only=True, nolock=True)
                workflow._build_dag()
                levels = [
                    sorted(str(file) for job in level for file in job.output) for level in workflow.dag.toposorted()
                ]
        finally:
            LISTING.reset(listing)
            logging.disable(logging.NOTSET)
        records = (Path(file) for level in levels for file in level if file.endswith(FILE_NAME))
        folders = (record.parent.relative_to(self.root).as_posix() for record in records)
        return {folder: launch.job_of(folder) for folder in folders}

    def pending(self, root: Path | None = None) -> dict[str, str]:
        """Why each job that is not up to date would run, by its folder."""
        reasons = Reasons(root or self.root, self.jobs.__getitem__)
        return {folder: reason for folder in self.jobs if (reason := reasons.of(folder))}
