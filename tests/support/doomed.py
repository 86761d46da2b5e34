"""A render for another process to kill. A fork server imports this once, so each starts in milliseconds."""

import resource
import signal

import pytest
import torch

import ltxchain
from tests.support import recipes
from tests.support.checkpoints import checkpoint_of

checkpoint_of("demo")["gemma"]  # imports the model classes


def render(script, output, threads, started, largest_file=None):
    torch.set_num_threads(threads)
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
