"""Which latents a piece of output depends on, and that it decodes exactly as it does in a whole run."""

import json
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ltxchain import Track
from ltxchain.chain.pieces import FULL, PIECE_FRAMES, Piece, Reach, plan_pieces
from ltxchain.checkpoint import configs
from ltxchain.checkpoint.modules import build
from ltxchain.memory.device import Device
from ltxchain.model import video_codec
from ltxchain.model.video_decoder import ConvolutionalDecoder
from ltxchain.output import decoding
from ltxchain.track.edit_list import Layer
from ltxchain.track.windows import plan_runs
from tests.support.checkpoints import REAL

FPS = Fraction(24)


@pytest.fixture(scope="module")
def narrow():
    """The real decoders with few channels, so that every layer and its reach are still there."""
    config = json.loads((REAL / "model-config.json").read_text())
    config["vae"] |= {"latent_channels": 8, "decoder_base_channels": 8, "encoder_base_channels": 8}
    torch.manual_seed(0)
    vae = build("vae", configs.vae(config)).requires_grad_(False)
    with torch.device("meta"):
        return vae, *(build(name, getattr(configs, name)(config)) for name in ("audio_vae", "vocoder"))


@pytest.fixture(scope="module")
def reach(narrow):
    return Reach.of(ConvolutionalDecoder(narrow[0]), *narrow[1:])


def film(*shots, **keys):
    track = Track(shots=[{"prompt": "a ball", **shot} for shot in shots], **keys)
    return track, plan_runs(track)


def layers_of(*pieces):
    return [layer for piece in pieces for layer in piece.layers]


def test_pieces_end_at_every_shot_and_within_long_ones():
    track, _ = film({"frames": 30}, {"frames": 1000}, {"frames": 9, "join": "cut"})
    pieces = [(one.layers[0].run, one.shot, one.frames.start, one.frames.stop) for one in plan_pieces(track)]
    assert pieces == [(0, 0, 0, 30), (0, 1, 30, 478), (0, 1, 478, 926), (0, 1, 926, 1030), (1, 2, 1030, 1039)]
    assert plan_pieces(track, [2]) == [Piece(2, range(1030, 1039), (Layer(2, 1, range(9), FULL),))]


@pytest.mark.parametrize("edit", [{"skip": 1, "frames": 1476}, {"frames": 1400}, {"join": "dissolve"}])
def test_an_edit_at_one_end_of_a_long_shot_leaves_its_other_pieces(edit):
    long = {"frames": 1500, "join": "cut", "extent": "12+1500+12"}
    before, after = (
        set(layers_of(*plan_pieces(film({"frames": 48}, shot, handles=0.5)[0], [1]))) for shot in (long, long | edit)
    )
    assert len(before) == 4 and len(before - after) == 1


def test_a_fade_that_crosses_pieces_keeps_its_slope():
    track, _ = film({"frames": 2 * PIECE_FRAMES}, fade_in=2 * PIECE_FRAMES / FPS)
    assert [layer.gains for layer in layers_of(*plan_pieces(track))] == [(0, 0.5), (0.5, 1)]


@pytest.mark.slow
def test_the_reach_is_exactly_what_the_real_decoder_sees(narrow, reach):
    """A latent that is not a number spoils every frame that it can reach, and no other."""
    _, (run,) = film({"frames": 265})
    latents = torch.zeros(run.latents, 1, 1, 8)
    latents[17] = torch.nan
    spoilt = torch.cat(list(video_codec.decode_stream(narrow[0], [latents], 2**30))).isnan().flatten(1).any(dim=1)
    reached = [17 in reach.video_latents(run, range(frame, frame + 1)) for frame in range(265)]
    assert spoilt.tolist() == reached and 200 < sum(reached) < 265


@pytest.mark.slow
@pytest.mark.parametrize("portion_bytes", [2**30, 40_000])
def test_a_piece_inside_a_run_has_the_bits_of_a_whole_decode(narrow, reach, monkeypatch, portion_bytes):
    monkeypatch.setattr(decoding, "to_uint8", lambda pixels: pixels)  # Rounding would hide a small difference.
    _, (run,) = film({"frames": 340})
    latents = torch.randn(run.latents, 1, 1, 8, generator=torch.Generator().manual_seed(0))
    whole = torch.cat(list(video_codec.decode_stream(narrow[0], latents.split(4), portion_bytes))).numpy()
    decoders = decoding.Decoders(ConvolutionalDecoder(narrow[0]), *narrow, Device("cpu"), portion_bytes)

    for frames in (range(171, 190), range(200, 201), range(300, 340)):
        stream = reach.decoder.coverage(frames, run.latents)
        known = torch.full_like(latents, torch.nan)
        known[stream.needed.start : stream.needed.stop] = latents[stream.needed.start : stream.needed.stop]
        lane = SimpleNamespace(read=lambda start, stop, known=known: known[start:stop])
        batches = list(decoding.decode_frames(decoders, lane, run, stream, (slice(None), slice(None)), FPS, 0))
        decoded = np.concatenate([pixels for _, pixels in batches])
        assert batches[0][0] > 0 and len(decoded) == len(stream.decoded)
        assert np.array_equal(decoded[-len(frames) :], whole[frames.start : frames.stop])


def test_neighbouring_pieces_share_a_stream(reach):
    track, runs = film({"frames": 4 * PIECE_FRAMES}, {"frames": 9, "join": "cut"})
    first, second, third, fourth, other = layers_of(*plan_pieces(track))
    assert reach.frames_decoded(runs, [first, second, third, fourth, other]) == track.frames
    found = [stream.layers for stream in reach.streams(runs, [first, third, fourth, other])]
    assert found == [(first,), (third, fourth), (other,)]


def test_a_short_retake_anywhere_in_a_long_shot_decodes_at_most_50_seconds(reach):
    track, (run,) = film({"seconds": 180})
    pieces = layers_of(*plan_pieces(track))
    needs = {piece: reach.video_latents(run, piece.frames) for piece in pieces}
    worst = 0
    # The pieces repeat, so one of them stands for all.
    for start in range(PIECE_FRAMES, 2 * PIECE_FRAMES, 7):
        retaken = plan_runs(track.replace(retakes=[{"start": start / FPS, "end": start / FPS + 4}]))[0].windows
        new = [window.video.generated for window in retaken if window.retake]
        touched = [piece for piece in pieces if needs[piece].start < new[-1].stop and new[0].start < needs[piece].stop]
        (stream,) = reach.streams([run], touched)
        worst = max(worst, 8 * len(stream.coverage.fed))  # with the latents after it, of which only a part is decoded
    assert 2 * PIECE_FRAMES < worst <= 50 * FPS
