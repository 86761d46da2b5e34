"""Recipes, and what a guided step costs. tests/test_conformance_2.py holds the results against Lightricks'."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
import torch

from ltxchain import recipe
from ltxchain.base.errors import InputError
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.demo import configs
from ltxchain.memory.device import Device
from ltxchain.model import costs
from ltxchain.model.denoiser import Denoiser
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.model.window import Guide, Latents, WindowInputs
from tests.support.checkpoints import checkpoint_of

FRAMES, ROWS, COLUMNS, SOUNDS = 3, 2, 4, 5


@pytest.fixture(scope="module")
def network():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return configs.untrained("transformer").requires_grad_(False)


def drawn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def prompt(seed):
    widths = configs.VIDEO_WIDTH, configs.AUDIO_WIDTH
    return ConnectorEmbeds("", "", *(drawn(1, TEXT_POSITIONS, width, seed=seed) for width in widths))


def window(**changes):
    video, audio = drawn(FRAMES, ROWS, COLUMNS, 16), drawn(SOUNDS, 16)
    return replace(WindowInputs(video, torch.ones(FRAMES), audio, torch.ones(SOUNDS), 24.0), **changes)


def one_step(**scales):
    return replace(recipe.guided(**scales).stages[0], sigmas=(1.0, 0.0))


def denoise(network, stage, inputs, blocks=None, earlier=None):
    def upsample(_, latents):
        return latents

    denoiser = Denoiser(network, blocks or network.transformer_blocks, upsample, Device("cpu"))
    return denoiser.denoise(stage, inputs, prompt(1), prompt(2), earlier, lambda _, shape, step: drawn(*shape, seed=3))


def counted(network, stage, inputs):
    """Operations in the blocks' large layers."""
    operations = []

    def count(layer, given, result):
        operations.append(2 * layer.in_features * result.numel())

    with ExitStack() as hooks:
        for name, layer in network.transformer_blocks.named_modules():
            if name.endswith((".to_q", ".to_k", ".to_v", ".to_out.0", ".net.0.proj", ".net.2")):
                hooks.enter_context(layer.register_forward_hook(count))
        denoise(network, stage, inputs)
    return sum(operations)


def test_stored_keys_spell_a_stage_out():
    assert recipe.DISTILLED.stages[1].identity == "shrink=1 sigmas=0.909375,0.725,0.421875,0.0"
    assert recipe.ANCESTRAL.stages[1].identity == "shrink=1 sigmas=0.909375,0.725,0.421875,0.0 ancestral"
    assert [stage.identity for stage in recipe.with_references(recipe.guided(2, 4)).stages] == [
        "shrink=2 sigmas=1.0,0.1,0.0 video=4.0,1.0,3.0,0.7 audio=7.0,1.0,3.0,0.7 stg_blocks=28 "
        "loras=reference references",
        "shrink=1 sigmas=0.909375,0.725,0.421875,0.0 loras=distilled keeps_audio",
    ]


def test_references_make_every_step_plain():
    assert recipe.with_references(recipe.ANCESTRAL) == recipe.with_references(recipe.DISTILLED)


def test_a_schedule_or_a_block_that_cannot_be_is_refused():
    with pytest.raises(InputError, match="at least 2 steps"):
        recipe.guided(1)
    with pytest.raises(InputError, match="block 4, but this model's blocks are 0 to 3"):
        recipe.guided(stg_blocks=[1, 4], depth=4)


@pytest.mark.parametrize(
    ("scales", "frozen", "passes"),
    [
        ({}, False, "positive negative perturbed isolated"),
        ({"guidance": 1}, False, "positive negative perturbed isolated"),
        ({"guidance": 1}, True, "positive perturbed isolated"),
        ({"stg": 0, "audio_stg": 0}, False, "positive negative isolated"),
        ({"stg_blocks": []}, False, "positive negative isolated"),
        ({"guidance": 1, "stg": 0, "modality": 1}, True, "positive"),
    ],
)
def test_a_pass_with_no_weight_is_left_out(scales, frozen, passes):
    assert one_step(**scales).guidance_for(48, frozen).passes == tuple(passes.split())


@pytest.mark.parametrize(
    ("scales", "frozen"),
    [({}, False), ({"stg_blocks": [2]}, False), ({"stg_blocks": [1, 3], "modality": 1}, True)],
)
def test_the_forecast_counts_the_arithmetic_that_a_step_does(network, scales, frozen):
    stage, inputs = one_step(**scales), window(frozen_audio=frozen)
    forecast = costs.stage_arithmetic(network, stage, FRAMES * ROWS * COLUMNS, SOUNDS, frozen)
    assert counted(network, stage, inputs) == forecast.linear


def test_an_official_step_is_at_most_three_and_a_half_plain_ones(real_files):
    network = checkpoint_of(str(real_files["model"]))["transformer"].skeleton
    for tokens in (16, 16 * 15 * 15, 16 * 34 * 60):
        guided = costs.stage_arithmetic(network, one_step(), tokens, 126)
        assert 3 < sum(guided) / sum(costs.step_arithmetic(network, tokens, 126)) <= 3.5


def test_a_step_asks_for_each_block_once(network):
    asked = []

    class Stream:
        def __iter__(self):
            for number, block in enumerate(network.transformer_blocks):
                asked.append(number)
                yield block

    denoise(network, one_step(stg_blocks=[2]), window(), Stream())
    assert asked == [0, 1, 2, 3]


def test_rescaling_leaves_a_window_that_is_wholly_given(network):
    inputs = window(video_mask=torch.zeros(FRAMES), audio_mask=torch.zeros(SOUNDS))
    result = denoise(network, one_step(), inputs)
    assert torch.equal(result.video, inputs.video) and torch.equal(result.audio, inputs.audio)


def test_a_stage_that_keeps_the_sound_returns_the_earlier_one(network):
    earlier = Latents(drawn(FRAMES, ROWS, COLUMNS, 16, seed=4), drawn(SOUNDS, 16, seed=5))
    assert torch.equal(denoise(network, recipe.guided().stages[1], window(), earlier=earlier).audio, earlier.audio)


def test_the_order_of_a_keyframe_and_a_reference_at_half_size_plays_no_part(network):
    keyframe = Guide.keyframe(drawn(1, ROWS, COLUMNS, 16, seed=6), 9, 0.8)
    reference = Guide.reference(drawn(2, ROWS // 2, COLUMNS // 2, 16, seed=7), 1, 2, 1.0)
    both, swapped, alone = (
        denoise(network, one_step(), window(guides=guides)).video
        for guides in ((keyframe, reference), (reference, keyframe), (reference,))
    )
    assert torch.equal(both, swapped) and not torch.allclose(both, alone)
