"""A cluster on this machine's loopback address, for the length of one piece of work.

Its workers are started as programs of their own. Dask's way would run the user's script again in
each of them, unless that has a main guard.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

_HOST = "127.0.0.1"
_START_SECONDS = 120.0
_NO_PAGES = {f"distributed.{who}.http.routes": list[str]() for who in ("scheduler", "worker")}
# The workers must find the very dicast that this process has.
_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; import {0} as m; m.serve(sys.argv[1])"


class Local(NamedTuple):
    address: str
    workers: list["subprocess.Popen[bytes]"]


@contextmanager
def local_cluster(workers: int) -> Iterator[Local]:
    """A scheduler in this process, and so many worker processes with a thread each."""
    import dask
    from distributed import LocalCluster, Security

    with ExitStack() as stack:
        with dask.config.set(_NO_PAGES):
            settings = dask.config.serialize(dask.config.config)
            cluster = LocalCluster(
                n_workers=0,
                host=_HOST,
                protocol="tls://" if Security().require_encryption else "tcp://",
                dashboard_address=f"{_HOST}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=False,
            )
        stack.enter_context(cluster)
        log = stack.enter_context(tempfile.TemporaryFile())
        address, started = cluster.scheduler_address, []
        for _ in range(workers):
            process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM.format(__name__), address, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=os.environ | {"DASK_INTERNAL_INHERIT_CONFIG": settings},
                start_new_session=True,  # Ctrl-C is the client's to handle
            )
            started.append(stack.enter_context(process))
            stack.callback(process.kill)
        _await(cluster.scheduler, started, log)
        yield Local(address, started)


def _await(scheduler: Any, workers: list["subprocess.Popen[bytes]"], log: Any) -> None:
    end = time.monotonic() + _START_SECONDS
    while len(scheduler.running) < len(workers):
        if time.monotonic() > end or any(worker.poll() is not None for worker in workers):
            log.seek(0)
            said = log.read().decode(errors="replace").strip().splitlines() or ["It said nothing"]
            raise ConnectionError(f"A local worker did not start. {said[-1].rstrip('.')}")
        time.sleep(0.02)


def serve(address: str) -> None:
    """Be a worker until the process that started this one is gone, however that happens."""
    import asyncio
    import threading

    from distributed import Worker

    def outlive_nobody() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    async def work() -> None:
        options = {"host": _HOST, "dashboard": False, "dashboard_address": f"{_HOST}:0"}
        async with Worker(address, nthreads=1, memory_limit=0, **options) as worker:
            await worker.finished()

    threading.Thread(target=outlive_nobody, daemon=True).start()
    asyncio.run(work())
