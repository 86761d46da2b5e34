"""On the tests' PYTHONPATH, it gives each stage of a render one step. They test plumbing, and not the picture."""

import sys
from dataclasses import replace
from importlib.machinery import PathFinder

_SIGMAS = (1.0, 0.0), (0.9, 0.0)


class _Shortening:
    """It acts when the recipes are first imported, since to import them here would cost every process seconds."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != "ltxchain.chain.workload":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_shorten(module):
            execute(module)
            module.recipe_for = _shortened(module.recipe_for)

        spec.loader.exec_module = execute_and_shorten
        return spec


def _shortened(recipe_for):
    def short(*arguments):
        recipe = recipe_for(*arguments)
        stages = (replace(stage, sigmas=sigmas) for stage, sigmas in zip(recipe.stages, _SIGMAS, strict=False))
        return replace(recipe, stages=tuple(stages))

    return short


sys.meta_path.insert(0, _Shortening)
