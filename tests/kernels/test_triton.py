"""The values that our Triton kernels give, against PyTorch's operators: in Triton's interpreter, and on a card.

A function whose name ends in `_there` is called wherever the kernels run, which for the interpreter is another process.
"""

import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch

from ltxchain import cli
from ltxchain.demo import configs
from ltxchain.kernels.branched import Branched
from ltxchain.kernels.kernel_set import PLAIN, Kernels
from ltxchain.kernels.precision import BF16, FP8, INT8
from ltxchain.media.frames import read_frames
from ltxchain.media.sound import delivery_rate, read_sound
from ltxchain.memory.device import Device
from ltxchain.model import video_codec
from ltxchain.model.attention import Rotation
from ltxchain.model.block import Conditioning, run_block
from ltxchain.tuning import codec_race, fused_checks, products, races
from tests.support import recipes, triton_stand_ins
from tests.support.outputs import RED

pytestmark = [pytest.mark.slow, triton_stand_ins.needs_linux]

PRECISIONS = pytest.mark.parametrize("precision", [INT8, FP8], ids=["int8", "fp8"])


@pytest.fixture(scope="module")
def interpreted():
    with triton_stand_ins.interpreter() as call:
        yield call


@pytest.fixture(params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def run(request):
    """Calls a function with the device, and then its other arguments."""
    if request.param == "interpreter":
        call = request.getfixturevalue("interpreted")
        return lambda function, *arguments: call(function, "cpu", *arguments)
    if request.node.callspec.params.get("precision") is FP8 and not FP8.layer.multiplies_on(torch.device("cuda")):
        pytest.skip("this card does not multiply in fp8")
    return lambda function, *arguments: function("cuda", *arguments)


TRITON = Kernels(layers="triton")


def layer_errors_there(device, precision, shape):
    with patch("ltxchain.kernels.quantised._multiplies_fp8", return_value=True):
        plain = products.product_error(precision, *shape, Device(device))
    return products.product_error(precision, *shape, Device(device), kernels=TRITON), plain


# Rotated in groups of 64; a padded row with a ragged tile; and the widest input.
@pytest.mark.parametrize("shape", [(192, 64), (768, 400), (16384, 64)])
@PRECISIONS
def test_a_layer_loses_no_more_than_the_plain_one(run, precision, shape):
    ours, plain = run(layer_errors_there, precision, shape)
    assert ours <= 1.1 * plain


def fused_errors_there(device, precision, shape, heads):
    alone = products.product_error(precision, *shape, Device(device), kernels=TRITON)
    return fused_checks.fused_error(TRITON, precision, [shape], heads, Device(device)), alone


@PRECISIONS
@pytest.mark.parametrize(("shape", "heads"), [((64, 128), 4), ((768, 400), 32)])  # heads of 16, and of 24
def test_fused_ends_lose_little_more_than_the_layer_alone(run, precision, shape, heads):
    fused, alone = run(fused_errors_there, precision, shape, heads)
    assert 0 < fused <= 1.2 * alone


def tiled_errors_there(device, precision):
    with patch("ltxchain.kernels.triton_layers._has_large_tiles", return_value=True):
        return fused_errors_there(device, precision, (256, 400), 4)


@PRECISIONS
def test_so_do_the_tiles_of_a_card_with_more_shared_memory(interpreted, precision):
    fused, alone = interpreted(tiled_errors_there, "cpu", precision)
    assert 0 < fused <= 1.2 * alone


def error_without_there(work):
    from ltxchain.kernels import triton_layers

    quantise, table_rows = triton_layers.quantise, triton_layers._table_rows

    def forgetful(*arguments, **named):
        return quantise(*arguments, **named | {work: None})

    def first_row(table, x):
        return table_rows(None if table is None else table[:, :1], x)

    with patch.object(triton_layers, *(("_table_rows", first_row) if work == "frames" else ("quantise", forgetful))):
        return fused_errors_there("cpu", INT8, (64, 64), 4)[0]


@pytest.mark.parametrize("work", ["eps", "logits", "frames"])
def test_the_check_on_a_card_finds_a_fused_end_that_is_wrong(interpreted, work):
    assert interpreted(error_without_there, work) > products.tolerance(INT8)


def zeros_there(device, precision):
    layer = products.random_layer(precision, 256, 256)[0].to(device)
    x = products.random_tokens(Device(device), torch.bfloat16, 2, 3, 512)[..., ::2]
    x[1, 2] = 0
    before = x.clone()
    return torch.equal(TRITON.linear(layer, x)[1, 2], layer.bias), torch.equal(x, before)


@PRECISIONS
def test_a_token_of_zeros_gives_the_bias_and_the_input_is_left_alone(run, precision):
    assert run(zeros_there, precision) == (True, True)


def norm_errors_there(device, heads, head_width):
    race = races.norm_race(Device(device), BF16, heads, head_width, with_library=False)
    return race.error("triton"), race.error("plain")


@pytest.mark.parametrize(("heads", "head_width"), [(32, 128), (3, 24)])
def test_the_norms_lose_no_more_than_the_plain_ones(run, heads, head_width):
    ours, plain = run(norm_errors_there, heads, head_width)
    assert ours <= plain


def decoder_errors_there(device, width):
    race = codec_race.codec_race(Device(device), torch.bfloat16, [width])
    return race.error("triton"), race.error("plain")


@pytest.mark.parametrize("width", [24, 128, 1024])
def test_the_decoders_kernels_lose_no_more_than_the_plain_ones(run, width):
    ours, plain = run(decoder_errors_there, width)
    assert ours <= plain


def compared_kernels_there():
    with triton_stand_ins.launches(set()) as names:
        layer_errors_there("cpu", INT8, (64, 64))
        norm_errors_there("cpu", 3, 24)
        decoder_errors_there("cpu", 24)
    return names


def test_no_kernel_is_left_out_of_those_comparisons(interpreted):
    assert interpreted(compared_kernels_there) == triton_stand_ins.our_kernels()


def random_block(unquantised, branched):
    """Of the demo's widths, in int8. The layers whose paths end so are unquantised, or have a LoRA beside them."""
    block = configs.untrained("transformer").transformer_blocks[0].bfloat16()
    for path, plain in list(block.named_modules()):
        if isinstance(plain, torch.nn.Linear) and not path.endswith(("to_gate_logits", *unquantised)):
            layer = INT8.layer(plain.in_features, plain.out_features, True, torch.bfloat16)
            (layer.weight, layer.weight_scale), layer.bias = layer.quantise(plain.weight.float()), plain.bias.data
            if path.endswith(branched):
                layer = Branched(layer, 4, torch.bfloat16)
                layer.down, layer.up = (torch.randn(like.shape).bfloat16() / 8 for like in (layer.down, layer.up))
            block.set_submodule(path, layer)
    return block


def random_modality(device, groups, tokens, width, perturbed):
    """A batch of two, whose tables differ from group to group, or do not, as the transformer's do."""

    def drawn(*shape):
        return torch.randn(2, *shape).bfloat16().to(device)

    def rotation(tokens, width):
        angles = drawn(groups, tokens, configs.HEADS, width // configs.HEADS // 2)
        return Rotation(angles.cos(), angles.sin())

    tables = (drawn(rows, 1, count, width) for rows, count in ((groups, 9), (groups, 4), (1, 1), (1, 2)))
    rotations = rotation(tokens, width), rotation(1, configs.AUDIO_WIDTH)
    return drawn(groups, tokens, width), Conditioning(*tables, drawn(1, 9, width), *rotations, perturbed)


@torch.no_grad()
def block_errors_there(device, unquantised, branched, perturbed, norms):
    """Of what the block adds, against the plain kernels; and whether its inputs are as they were."""
    torch.manual_seed(0)
    block = random_block(unquantised, branched).to(device)
    video, v = random_modality(device, 3, 5, configs.VIDEO_WIDTH, perturbed)
    audio, a = random_modality(device, 7, 1, configs.AUDIO_WIDTH, perturbed)
    before = video.clone(), audio.clone()
    plain = run_block(block, video, audio, v, a, 2, PLAIN)
    ours = run_block(block, video, audio, v, a, 2, Kernels("triton", norms))
    errors = [
        products.relative_error(got.float() - x, (expected.float() - x).cpu())
        for got, expected, x in zip(ours, plain, before, strict=True)
    ]
    return products.worst(errors), all(map(torch.equal, before, (video, audio)))


@pytest.mark.parametrize(
    ("unquantised", "branched", "perturbed", "norms"),
    [
        ((), (), False, "triton"),
        ((), (), True, "plain"),
        (("to_k", "to_out.0", "proj"), (), False, "triton"),
        ((), ("to_k", "attn2.to_out.0", "audio_ff.net.2", "proj"), False, "triton"),
    ],
    ids=["whole", "perturbed", "partly-bf16", "branched"],
)
def test_a_fused_block_is_the_plain_one(run, unquantised, branched, perturbed, norms):
    error, left_alone = run(block_errors_there, unquantised, branched, perturbed, norms)
    assert error < products.tolerance(INT8)
    assert left_alone


def generate_there(path, name, seed):
    """Two chained chunks from the command line: their frames, their sound, and the kernels that made them."""
    flags = "--model demo --device cpu --precision int8 --size 64x64 --stages 1 --window 17 --overlap 9 --frames 25"
    rendering = set()  # as against those that were only checked

    def noting_block(*arguments):
        with triton_stand_ins.launches(rendering):
            return run_block(*arguments)

    def noting_decode(*arguments, decode=video_codec.decode_stream):
        with triton_stand_ins.launches(rendering):
            yield from decode(*arguments)

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(SystemExit) as stopped:
        recipes.shorten(monkeypatch, [(1.0, 0.725, 0.0)] * 2)
        monkeypatch.setenv("LTXCHAIN_KERNELS", name)
        for module in races, codec_race:
            monkeypatch.setattr(module, "has_triton", lambda _: True)
        monkeypatch.setattr("ltxchain.tuning.kernel_choice.run_block", noting_block)
        monkeypatch.setattr(video_codec, "decode_stream", noting_decode)
        monkeypatch.setattr(sys, "argv", ["ltxchain", "generate", RED, *flags.split(), f"--seed={seed}", f"-o{path}"])
        cli.main()
    assert not stopped.value.code
    sound = np.concatenate(list(read_sound(path, delivery_rate(path))), axis=1)
    return read_frames(path).astype(float), sound.astype(float), rendering


def test_generate_renders_a_chain_through_our_kernels(interpreted, tmp_path):
    plain, plain_sound, none = interpreted(generate_there, tmp_path / "plain.mkv", "plain", 0)
    another, *_ = interpreted(generate_there, tmp_path / "another.mkv", "plain", 1)
    frames, sound, launched = interpreted(generate_there, tmp_path / "triton.mkv", "triton", 0)
    assert not none
    assert launched == triton_stand_ins.our_kernels() - {"_modulated_norm", "_gated_sum"}  # which int8 layers take over
    assert len(frames) == 25
    # Another seed shows what a real difference in the picture is. Every seed has the same tone.
    assert abs(frames - plain).mean() < abs(another - plain).mean() / 4
    assert abs(sound - plain_sound).mean() < abs(plain_sound).mean() / 1000
