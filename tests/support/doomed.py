"""A render for another process to kill."""

import resource
import signal

import pytest

import ltxchain
from tests.support import recipes


def render(script, output, started, largest_file):
    recipes.shorten(pytest.MonkeyPatch())
    with ltxchain.load("demo", device="cpu") as pipe:
        if largest_file:  # writes then fail as they do on a full disk
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        started.send(None)
        try:
            pipe.render(script, output, progress=False)
            started.send("finished")
        except ltxchain.LtxchainError as error:
            started.send(str(error))
