"""On the tests' PYTHONPATH, it gives each stage of a render one step. They test plumbing, and not the picture.

It also lets a test hold a render still, so that none depends on how long one takes.
"""

import os
import sys
import time
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

_SIGMAS = (1.0, 0.0), (0.9, 0.0)


def _shorten(module):
    recipe_for = module.recipe_for

    def short(*arguments):
        recipe = recipe_for(*arguments)
        stages = (replace(stage, sigmas=sigmas) for stage, sigmas in zip(recipe.stages, _SIGMAS, strict=False))
        return replace(recipe, stages=tuple(stages))

    module.recipe_for = short


def _hold_second_preview(module):
    make = module.Preview.__init__

    def make_and_wait(preview, *arguments, **named):
        make(preview, *arguments, **named)
        while preview.shot == 2 and Path(os.environ.get("TEST_HOLD_FILE", "")).is_file():
            time.sleep(0.02)

    module.Preview.__init__ = make_and_wait


_CHANGES = {"ltxchain.chain.workload": _shorten, "ltxchain.base.events": _hold_second_preview}


class _Changing:
    """It acts when a module is first imported, since to import it here would cost every process seconds."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name not in _CHANGES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_change(module):
            execute(module)
            _CHANGES[name](module)

        spec.loader.exec_module = execute_and_change
        return spec


sys.meta_path.insert(0, _Changing)
