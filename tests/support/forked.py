"""Snakemake itself, with its jobs forked from this process, so that none has to import torch again."""

import gc
import importlib
import multiprocessing
import os
import shlex
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import snakemake.cli

from dpsweep.engine import starter, worker
from dpsweep.engine.execute import _versions
from dpsweep.planning.graph import Graph
from dpsweep.provenance import Provenance
from dpsweep.stages.stage import all_stages
from dpsweep.study.load import load_study, workflow_root

SNAKEFILE = workflow_root() / "Snakefile"
FORK = multiprocessing.get_context("fork")


def _start_job(command, **options):
    if "dpsweep.engine.worker" not in command:
        return subprocess.Popen(command, **options)
    if not (child := os.fork()):
        os._exit(worker.main(*map(Path, shlex.split(command)[-2:]), time.time()))
    return SimpleNamespace(pid=child, wait=lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _snakemake(folder, arguments):
    os.chdir(folder)
    os.setpgid(0, 0)
    gc.freeze()  # Else the collector would copy every page of the parent.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    sys.stdout = sys.stderr = Path("snakemake.log").open("w", buffering=1)  # noqa: SIM115
    sys.modules["snakemake.shell"].sp = SimpleNamespace(**vars(subprocess) | {"Popen": _start_job})
    starter.Starters.command = lambda *_: starter.WORKER
    snakemake.cli.main(["--cores", "1", "--scheduler", "greedy", *map(str, arguments)])


@cache
def _load_before_forking():
    """Else each launch would take seconds to load Snakemake's plug-ins, and each job its libraries."""
    snakemake.cli.get_argument_parser()
    modules = ["smart_open", "dpsweep.pipeline.launch", "scipy.stats"]
    for stage in all_stages().values():
        modules += [f"dpsweep.{stage.function.partition(':')[0]}", *stage.imports]
    for module in modules:
        importlib.import_module(module)
    _versions()


def start_snakemake(folder, *arguments):
    """In a process group of its own. What it prints goes to snakemake.log."""
    _load_before_forking()
    (process := FORK.Process(target=_snakemake, args=(folder, arguments))).start()
    return process


def snakemake_in(folder, *arguments, succeeds=True):
    """Returns what it printed."""
    (process := start_snakemake(folder, *arguments)).join(600)
    printed = (folder / "snakemake.log").read_text()
    assert (process.exitcode == 0) == succeeds, printed[-1500:]
    return printed


def run_by_snakemake(study, *options, draw=False, retrain=False):
    """Returns the results folder, and the folders that were made anew. Snakemake must start what `plan` names."""
    graph = Graph(*load_study(study), retrain=retrain)
    root, left_out = study.parent / graph.root, set() if draw else {"figures", "."}
    planned = graph.pending(root).keys() - left_out

    def records():
        found = {file.parent for file in root.rglob("*provenance.json")}
        return {folder.relative_to(root).as_posix(): Provenance.read(folder) for folder in found}

    before, omitted = records(), () if draw else ("--omit-from", "plot")
    given = ("--snakefile", SNAKEFILE, "--configfile", study, "--config", f"retrain={retrain}")
    printed = snakemake_in(study.parent, *given, *omitted, *options)
    started = {folder for folder in graph.jobs if f"output: {graph.root / folder / 'provenance.json'}" in printed}
    assert options or started == planned
    return root, {folder for folder, record in records().items() if before.get(folder) != record}
