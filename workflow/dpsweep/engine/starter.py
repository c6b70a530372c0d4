"""Starting local jobs as forks of one process that has their imports, which take longer than most small jobs do.

A rule's command is then `starter_client.py`, which hands over its environment and its streams, and stands in for
the job until that ends. The starter never computes, so a fork begins as a new process would.
"""

import gc
import importlib
import json
import os
import pkgutil
import shlex
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

WORKER = "dpsweep.engine.worker"
_ASK_THE_DRIVER = "PYTORCH_NVML_BASED_CUDA_CHECK"


class Starters:
    """There is one for each number of threads, since numerical libraries read that when they are imported."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="dpsweep-")
        self._running: dict[int, subprocess.Popen[bytes]] = {}

    def command(self, threads: int) -> str:
        """Give the start of a job's command, which the worker's arguments follow."""
        address = Path(self._folder.name, str(threads))
        if threads not in self._running:
            # Without a socket, as under too long a TMPDIR, the client starts the worker itself.
            with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(address))
                listener.listen(socket.SOMAXCONN)
                self._running[threads] = subprocess.Popen(
                    [sys.executable, "-m", __name__, str(listener.fileno())],
                    stdin=subprocess.PIPE,  # It closes when this process ends, however that happens.
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                )
        client = Path(__file__).with_name("starter_client.py")
        return shlex.join([sys.executable, "-I", "-S", str(client), str(address), WORKER])


def _load_for(order_file: str) -> None:
    """A failure is left for the job to meet and report."""
    # Some libraries ask for a GPU on import. Asked in the usual way, CUDA starts, and then no fork can use it.
    os.environ[_ASK_THE_DRIVER] = "1"
    with suppress(Exception):
        job, root = importlib.import_module(WORKER).read_order(Path(order_file))
        for module in (job.function.partition(":")[0], *job.imports):
            importlib.import_module(module)
        if job.preload:
            pkgutil.resolve_name(job.preload)(job, root)
    del os.environ[_ASK_THE_DRIVER]  # A job must learn whether CUDA really starts.
    gc.freeze()  # Else each fork's collector would copy the pages of all these objects.


def _work(client: socket.socket, streams: list[int], request: dict[str, Any]) -> NoReturn:
    status = 1
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        client.sendall(b"%d\n" % os.getpid())
        status = importlib.import_module(WORKER).main(*map(Path, request["arguments"]), request["started"])
    except Exception:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            client.sendall(b"%d\n" % status)
        os._exit(status)


def _end_with_snakemake() -> None:
    os.read(0, 1)
    os._exit(0)


def serve(listener: socket.socket) -> None:
    gc.disable()
    # Ctrl-C is for the jobs, and nothing here waits for one.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGCHLD)}
    threading.Thread(target=_end_with_snakemake, daemon=True).start()
    while True:
        with listener.accept()[0] as client:
            streams = socket.recv_fds(client, 1, 3)[1]
            request = json.loads(client.makefile("rb").readline())
            os.chdir(request["folder"])
            os.environ.update(request["environment"])
            signal.signal(signal.SIGCHLD, handlers[signal.SIGCHLD])  # An import may run a program.
            _load_for(request["arguments"][0])
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            if not os.fork():
                listener.close()
                for number, handler in handlers.items():
                    signal.signal(number, handler)
                _work(client, streams, request)
            for stream in streams:
                os.close(stream)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
