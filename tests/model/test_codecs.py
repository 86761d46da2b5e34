"""Streams against one whole pass through diffusers' own modules, at the real depths."""

import json

import pytest
import torch

from benchmarks.harness.shapes import TINY
from ltxchain.checkpoint import configs
from ltxchain.checkpoint.modules import build
from ltxchain.kernels import codec_kernels
from ltxchain.memory.device import Device
from ltxchain.model import audio_codec, video_codec
from ltxchain.output.decoding import to_uint8
from ltxchain.tuning.codec_race import codec_race
from tests.support.checkpoints import REAL


@pytest.fixture(scope="module")
def narrow():
    """The real config with few channels, so that every layer and its reach are still there."""
    config = json.loads((REAL / "model-config.json").read_text())
    config["vae"] |= {"latent_channels": 8, "decoder_base_channels": 8}
    config["audio_vae"]["model"]["params"]["ddconfig"] |= {"ch": 16, "z_channels": 1, "ch_mult": [1, 1, 1]}
    config["vocoder"]["vocoder"]["upsample_initial_channel"] = 64
    config["vocoder"]["bwe"]["upsample_initial_channel"] = 32
    torch.manual_seed(0)
    networks = {
        name: build(name, getattr(configs, name)(config)).requires_grad_(False)
        for name in ("vae", "audio_vae", "vocoder")
    }
    networks["vocoder"].mel_stft.mel_basis.uniform_()
    networks["vocoder"].mel_stft.stft_fn.forward_basis.normal_()
    return networks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "piece", "portion_bytes"), [(1, 4, 1), (2, 1, 1), (3, 4, 2**30), (18, 4, 5000), (18, 1, 2**30)]
)
def test_streamed_video_equals_one_decode(narrow, count, piece, portion_bytes):
    vae, latents = narrow["vae"], torch.randn(count, 1, 2, 8, generator=torch.Generator().manual_seed(0))
    whole = vae.decoder(latents.permute(3, 0, 1, 2)[None])[0].permute(1, 2, 3, 0)
    streamed = torch.cat(list(video_codec.decode_stream(vae, latents.split(piece), portion_bytes)))
    assert streamed.shape == (8 * count - 7, 32, 64, 3) and whole.std() > 0.05
    assert (streamed - whole).abs().max() <= 1e-4


@pytest.fixture(scope="module")
def shallow():
    """One residual block in each stack, and reflected edges, which a checkpoint may ask for."""
    config = TINY.model_config()
    config["vae"]["spatial_padding_mode"] = "reflect"
    torch.manual_seed(0)
    return build("vae", configs.vae(config)).requires_grad_(False)


@pytest.mark.parametrize("wants_bias", [False, True])
def test_a_decode_is_the_same_wherever_the_bias_is_added(shallow, monkeypatch, wants_bias):
    kernels = codec_kernels.named("plain")._replace(wants_bias=wants_bias)
    monkeypatch.setattr("ltxchain.tuning.codec_race.named", lambda _: kernels)
    latents = torch.randn(3, 2, 2, 8, generator=torch.Generator().manual_seed(0))
    whole = shallow.decoder(latents.permute(3, 0, 1, 2)[None])[0].permute(1, 2, 3, 0)
    streamed = torch.cat(list(video_codec.decode_stream(shallow, latents.split(2), 30_000)))
    assert (streamed - whole).abs().max() <= 1e-4


def test_pixels_leave_in_pieces_that_keep_to_the_limit_in_float32(shallow):
    """The end of a timeline brings along all the frames that the layers were holding back."""
    pieces = video_codec.decode_stream(shallow, [torch.zeros(3, 2, 2, 8)], portion_bytes=6 * 64 * 64 * 3 * 4)
    assert [len(pixels) for pixels in pieces] == [6, 6, 5]


def test_the_decoders_race_catches_a_kernel_that_drops_the_bias(monkeypatch):
    race, plain = codec_race(Device("cpu"), torch.bfloat16, (8, 128)), codec_kernels.named("plain")
    assert race.candidates == ["plain"] and race.check("plain", afresh=True).problem is None
    for fault in (
        {"activate": lambda parts, _, out: plain.activate(parts, None, out)},
        {"add": lambda x, _, skip: plain.add(x, None, skip)},
    ):
        monkeypatch.setattr("ltxchain.tuning.codec_race.named", lambda _, fault=fault: plain._replace(**fault))
        assert race.check("plain", afresh=True).is_wrong


@pytest.mark.parametrize(("pieces", "portion_bytes"), [([1, 8, 16], 2**40), ([1, 8, 16], 1), ([3, 5, 7, 10], 2**40)])
def test_streamed_footage_equals_one_encode(narrow, pieces, portion_bytes):
    vae, pixels = narrow["vae"], torch.randn(25, 32, 64, 3, generator=torch.Generator().manual_seed(0))
    whole = vae.encoder(pixels.permute(3, 0, 1, 2)[None])[0, :8].permute(1, 2, 3, 0)
    assert (video_codec.encode(vae, pixels.split(pieces), portion_bytes) - whole).abs().max() <= 1e-4


@pytest.mark.slow
def test_sound_in_pieces_equals_one_decode(narrow, monkeypatch):
    monkeypatch.setattr(audio_codec, "DECODE_BLOCK_LATENTS", 40)
    vae, vocoder = narrow["audio_vae"], narrow["vocoder"]
    latents = torch.randn(101, 16, generator=torch.Generator().manual_seed(0))
    whole = vocoder(audio_codec.decode_mel(vae, latents))[0]
    pieces = list(audio_codec.decode_stream(vae, vocoder, lambda start, stop: latents[start:stop], len(latents)))
    assert len(pieces) == 3 and whole.shape == (2, 401 * 480)
    assert (torch.cat(pieces, dim=1) - whole).abs().max() <= 1e-3 * whole.abs().max()


def test_a_soundtrack_in_pieces_equals_one_encode(narrow, monkeypatch):
    monkeypatch.setattr(audio_codec, "ENCODE_BLOCK_LATENTS", 30)
    sound, taken = torch.randn(2, 640 * 130, generator=torch.Generator().manual_seed(0)), [0]

    def take(count):
        taken[0] += count
        return sound[:, taken[0] - count : taken[0]]

    streamed = torch.cat(list(audio_codec.encode_stream(narrow["audio_vae"], take, 120)))
    assert (streamed - audio_codec.encode(narrow["audio_vae"], sound)[:120]).abs().max() <= 1e-4


def test_pixels_are_rounded_from_float32():
    pixels = torch.linspace(-1.1, 1.1, 4001).bfloat16()
    assert torch.equal(to_uint8(pixels), ((pixels.double() + 1) * 127.5).round().clamp(0, 255).byte())
