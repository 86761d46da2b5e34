"""The stages that made the bundled weights. They are independent, so any order or any split will do."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import save
from torch import nn

from ltxchain.base.files import replacing
from ltxchain.demo import sound_codec, text, transformer, video_codec
from ltxchain.demo.fitting import Run, reproducibly


class Stage(NamedTuple):
    train: Callable[[Run], nn.Module]
    steps: int
    horizon: int | None = None


STAGES = {
    "decoder": Stage(video_codec.train_decoder, 2500, horizon=3000),
    "encoder": Stage(video_codec.train_encoder, 1500),
    "upsampler": Stage(video_codec.train_upsampler, 600),
    "audio_encoder": Stage(sound_codec.train_audio_encoder, 600),
    "vocoder": Stage(sound_codec.train_vocoder, 1500),
    "text": Stage(text.train_text, 800),
    "transformer": Stage(transformer.train_transformer, 3200, horizon=4000),
}


def finished(name: str, work: Path) -> bool:
    return (work / f"{name}.safetensors").exists()


def train(name: str, work: Path, steps: int | None = None) -> None:
    """Train one stage into `work/NAME.safetensors`, going on from where it was interrupted."""
    stage = STAGES[name]
    run = Run(name, steps, work) if steps else Run(name, stage.steps, work, stage.horizon)
    work.mkdir(parents=True, exist_ok=True)
    with reproducibly():
        module = stage.train(run)
    with replacing(work / f"{name}.safetensors") as partial:
        partial.write_bytes(save({key: tensor.contiguous() for key, tensor in module.state_dict().items()}))
