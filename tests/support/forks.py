"""Processes that start in milliseconds, where a new Python takes seconds. All are forks of one fork server."""

import multiprocessing
import os
import signal
import sys
from contextlib import contextmanager

import torch

from ltxchain import cli

PATIENCE = 240  # seconds, after which a test has surely hung


def start(function, *arguments, **variables):
    """Calls it in another process, with this one's folder and threads, and its environment with `variables`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preloaded"])
    given = os.environ | variables, torch.get_num_threads(), function, arguments
    process = context.Process(target=_call, args=given, daemon=True)
    process.start()
    return process


def status_of(process):
    process.join(PATIENCE)
    return process.exitcode


@contextmanager
def command(arguments, stderr, prepare=None, **variables):
    """A process of the command line, which calls `prepare` first. `stderr` is the path of a file or a terminal."""
    process = start(_run_command, list(map(str, arguments)), stderr, prepare, **variables)
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _call(environment, threads, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    # This also rebuilds torch's pool after the fork, which is safe only while there is one thread.
    torch.set_num_threads(int(environment.get("OMP_NUM_THREADS", threads)))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background inherits that it is ignored.
    function(*arguments)


def _run_command(arguments, stderr, prepare):
    os.dup2(os.open(stderr, os.O_WRONLY | os.O_CREAT | os.O_NOCTTY), sys.stderr.fileno())
    sys.argv = ["ltxchain", *arguments]
    if prepare:
        prepare()
    cli.main()
