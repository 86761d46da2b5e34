"""Short recipes, for tests in which the picture's quality plays no part."""

from dataclasses import replace

from ltxchain.chain import workload
from ltxchain.chain.recipe_choice import recipe_for

TWO_STEPS = (1.0, 0.0), (0.9, 0.0)  # one in each stage


def shorten(patch, schedules=TWO_STEPS):
    """Every track's stages take these sigmas, and are otherwise what they were."""

    def short(track, checkpoint):
        recipe = recipe_for(track, checkpoint)
        stages = (replace(stage, sigmas=sigmas) for stage, sigmas in zip(recipe.stages, schedules, strict=True))
        return replace(recipe, stages=tuple(stages))

    patch.setattr(workload, "recipe_for", short)
