"""The code that trains the demo model: its scenes, its loop, and the files that it writes."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from ltxchain.demo import cast_loras, ic_lora, latents, recipe, scenes, text, windows
from ltxchain.demo.__main__ import main
from ltxchain.demo.fitting import Run, fit
from tests.support.checkpoints import checkpoint_of

BUNDLED = Path(scenes.__file__).parent / "weights"


def shapes(checkpoint):
    components = "transformer", "connectors", "vae", "audio_vae", "vocoder", "upsampler", "gemma"
    return {
        (component, name): (stored.shape, stored.dtype)
        for component in components
        for name, stored in checkpoint[component].tensors.items()
    }


@pytest.mark.slow
def test_every_stage_trains_and_the_loader_accepts_the_result(tmp_path, capsys):
    main([str(tmp_path), "--steps", "1", "--stage", "upsampler"])
    assert "Still to train: decoder" in capsys.readouterr().out

    main([str(tmp_path), "--steps", "1"])
    log = capsys.readouterr().out
    assert [name for name in recipe.STAGES if f"{name} 1/1" not in log] == ["upsampler"]
    assert "nan" not in log.replace(str(tmp_path), "")

    trained, bundled = (checkpoint_of(str(folder / "model.safetensors")) for folder in (tmp_path / "weights", BUNDLED))
    assert shapes(trained) == shapes(bundled)
    assert trained.file.metadata == bundled.file.metadata
    assert trained.tokenize("A red ball") == bundled.tokenize("a RED ball")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("training", "limits"), [(ic_lora, {"ic": 500_000}), (cast_loras, {"sheet": 300_000, "voice": 300_000})]
)
def test_the_loras_train_to_the_bundled_ones_form(tmp_path, training, limits):
    training.main([str(tmp_path), "--steps", "1"])
    for kind, limit in limits.items():
        trained, bundled = (load_file(folder / f"{kind}-lora.safetensors") for folder in (tmp_path, BUNDLED))
        assert {name: t.shape for name, t in trained.items()} == {name: t.shape for name, t in bundled.items()}
        assert all(tensor.isfinite().all() and tensor.any() for tensor in trained.values())
        assert (BUNDLED / f"{kind}-lora.safetensors").stat().st_size < limit


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path):
    def train(name, stop_after=None):
        torch.manual_seed(0)
        layer, calls = nn.Linear(4, 4), itertools.count()

        def loss(rng):
            if next(calls) == stop_after:
                raise KeyboardInterrupt
            return (layer(torch.randn(8, 4)) - rng.random()).square().mean()

        fit(layer, loss, Run(name, 120, tmp_path))
        return layer.state_dict(), next(calls)

    with pytest.raises(KeyboardInterrupt):
        train("interrupted", stop_after=110)
    resumed, steps = train("interrupted")
    assert steps == 20
    torch.testing.assert_close(resumed, train("whole")[0], rtol=0, atol=0)


def test_the_bundled_weights_fit_in_15_mb():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*") if path.is_file()) <= 15_000_000


def test_the_tokenizer_takes_any_text():
    tokenizer = text.tokenizer()
    assert tokenizer.encode("Red café 灯台 🎈").tokens == ["red", "<unk>", "<unk>", "<unk>"]
    assert len(tokenizer.encode("lighthouse " * 2000).ids) == 2000


@pytest.mark.parametrize("length", [1, 2, 5, 16])
def test_a_training_window_generates_something_in_the_colour_of_its_prompt(length):
    rng = np.random.default_rng(length)
    for keyframes in [0, 1, 2] * 10:
        window = windows.draw(rng, length, keyframes, 24)
        generated = window.video[window.video_mask == 1]
        assert len(window.video) == length + keyframes
        assert len(generated) and generated.isfinite().all()
        assert (generated[:, latents.COLOUR].argmax(1) == window.colour).all()


@pytest.mark.parametrize(("colour", "background"), list(itertools.product(scenes.COLOURS, scenes.BACKGROUNDS)))
def test_a_drawn_scene_is_read_back(colour, background):
    ball = scenes.find_ball(scenes.draw_frame(colour, background, (0.3, 0.7), size=(160, 96)))
    assert (ball.colour, ball.background) == (colour, background)
    assert (ball.x, ball.y, ball.radius) == pytest.approx((0.3, 0.7, scenes.RADIUS), abs=0.005)
    assert scenes.find_pitch(scenes.tone(colour, 0.5)) == scenes.PITCHES[colour]


def test_a_blank_frame_has_no_ball():
    assert scenes.find_ball(np.zeros((64, 64, 3), np.uint8)) is None
