"""A job that the starter forks behaves as a process of its own."""

import json
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from dpsweep.engine.job import Job
from dpsweep.engine.starter import Starters

STAGES = """
import os, secrets, signal, sys, time
from pathlib import Path

IMPORTED_BY = os.getpid()
ASKS_THE_DRIVER = os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK")

def tell(out: Path):
    print(IMPORTED_BY, os.getpid(), os.environ["COLOUR"], secrets.token_hex())
    print(ASKS_THE_DRIVER, os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK"))

READ = []

def read(job, root):
    READ.append(f"{job.name}@{root}@{os.getpid()}")
    assert job.name != "unreadable"

def tell_read(out: Path):
    print(IMPORTED_BY, *READ)

def wait(out: Path):
    signal.signal(signal.SIGTERM, lambda *_: 1 / 0)
    print(os.getpid(), flush=True)
    time.sleep(60)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "stages.py").write_text(STAGES)
    (tmp_path / "logs/stage").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    starters = Starters()

    def start(function, name, threads=1, **traits):
        job = Job("stage", name, f"stages:{function}", name, **traits)
        (tmp_path / name).write_text(json.dumps({"root": "results", "job": vars(job)}))
        line = [*shlex.split(starters.command(threads)), name, "logs/stage/log"]
        return subprocess.Popen(line, cwd=tmp_path, env=os.environ | {"COLOUR": name}, stdout=-1, text=True)

    yield start
    for starter in starters._running.values():
        starter.stdin.close()
        assert starter.wait(30) in (0, -signal.SIGKILL)


def told(client):
    printed = client.communicate(timeout=120)[0].split()
    assert client.returncode == 0
    return printed


def test_jobs_share_their_imports_and_nothing_else_and_outlast_the_starter(start):
    red, blue, wide = told(start("tell", "red")), told(start("tell", "blue")), told(start("tell", "wide", threads=2))
    assert red[0] == blue[0] != wide[0] and len({red[0], red[1], blue[1]}) == 3
    assert (red[2], blue[2]) == ("red", "blue") and red[3] != blue[3]
    assert red[4:] == ["1", "None"]  # An import that asks for a GPU must not start CUDA before the fork.
    psutil.Process(int(red[0])).kill()
    alone = told(start("tell", "green"))
    assert alone[0] == alone[1] and alone[2] == "green"


def test_a_job_inherits_what_the_starter_has_read_for_earlier_ones_even_if_reading_failed(start):
    told(start("tell_read", "unreadable", preload="stages:read"))
    starter, *read = told(start("tell_read", "second", preload="stages:read"))
    assert read == [f"{name}@results@{starter}" for name in ("unreadable", "second")]


def test_signals_reach_the_job_and_its_end_reaches_snakemake(start):
    stopped, killed = start("wait", "stopped"), start("wait", "killed")
    stopped.stdout.readline()
    stopped.terminate()
    os.kill(int(killed.stdout.readline()), signal.SIGKILL)
    assert "division by zero" in stopped.communicate(timeout=30)[0]
    assert (stopped.returncode, killed.wait(30)) == (1, 137)
