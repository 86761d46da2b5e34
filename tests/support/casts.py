"""Casts for the demo model, plans for the real ones, and a record of what each stage of a render was given."""

from typing import NamedTuple

from safetensors.torch import load_file, save_file

from ltxchain.checkpoint.locations import DEMO_IC_LORA
from ltxchain.demo import scenes
from ltxchain.model.denoiser import Denoiser
from ltxchain.model.window import WindowInputs
from ltxchain.options import Options
from ltxchain.pipeline.pipeline import Pipeline
from ltxchain.recipe import Stage
from tests.support.media_files import tone, write_image, write_sound


def write_voice(path, hertz, seconds=1):
    return write_sound(path, tone(hertz, seconds))


def write_portrait(path, colour, size=(64, 64)):
    return write_image(path, scenes.draw_frame(colour, "black", (0.5, 0.5), size))


def write_lora(path, scale=1.0, **metadata):
    """One that fits the demo model. Each scale gives another."""
    save_file({name: tensor * scale for name, tensor in load_file(DEMO_IC_LORA).items()}, path, metadata)
    return path


def planner_for_16_gib(model):
    """For a published model, with 32 GiB of RAM. It needs no file."""
    return Pipeline(Options.parse(model=model, vram="16GiB", ram="32GiB", device="cuda"), planning=True, once=True)


class Denoised(NamedTuple):
    stage: Stage
    inputs: WindowInputs
    prompt: str


def record_stages(monkeypatch):
    """Gives a list that grows with each stage of a window that is denoised."""
    calls, denoise = [], Denoiser.denoise

    def recorded(denoiser, stage, inputs, prompt, *rest):
        calls.append(Denoised(stage, inputs, prompt.prompt))
        return denoise(denoiser, stage, inputs, prompt, *rest)

    monkeypatch.setattr(Denoiser, "denoise", recorded)
    return calls
