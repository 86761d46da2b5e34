"""What the fork server imports, so that none of its forks need do so."""

import gc

import ltxchain.cli
import ltxchain.pipeline.pipeline  # noqa: F401
from tests.support import doomed, forked_server, forks, launched  # noqa: F401
from tests.support.checkpoints import checkpoint_of

checkpoint_of("demo")["gemma"]  # imports the model's classes
gc.freeze()  # or each fork would copy every page as it looks for garbage
