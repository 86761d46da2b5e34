"""The sizes of the models and of the clips that are measured."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

from ltxchain.checkpoint.configs import Config
from ltxchain.demo import configs as demo
from ltxchain.track.windows import PIXELS_PER_LATENT, latent_of

FPS = 24


@dataclass(frozen=True)
class Clip:
    """A track of whole windows."""

    width: int = 960
    height: int = 960
    window: int = 121
    overlap: int = 25
    chunks: int = 3

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def frames(self) -> int:
        return self.overlap + self.chunks * (self.window - self.overlap)

    @property
    def grid(self) -> tuple[int, int]:
        return self.height // PIXELS_PER_LATENT, self.width // PIXELS_PER_LATENT

    @property
    def window_latents(self) -> int:
        return latent_of(self.window)

    @property
    def window_tokens(self) -> int:
        return self.window_latents * math.prod(self.grid)

    @property
    def window_audio(self) -> int:
        return round(self.window / FPS * 25)

    @property
    def fields(self) -> dict[str, Any]:
        """As `txt2vid` takes them."""
        size = f"{self.width}x{self.height}"
        return {"size": size, "frames": self.frames, "window": self.window, "overlap": self.overlap}


@dataclass(frozen=True)
class Shape:
    """The defaults are LTX-2.3's."""

    name: str
    heads: int = 32
    head_width: int = 128  # half of it for audio
    layers: int = 48
    connector_layers: int = 8
    gemma_heads: int = 16
    gemma_layers: int = 48
    vocabulary: int = 262_208
    codec_width: int = 128
    codec_layers: tuple[int, ...] = (4, 6, 4, 2, 2)
    real_sound: bool = True  # or else the demo's sound codecs

    def model_config(self) -> Config:
        config = copy.deepcopy(demo.MODEL)
        if self.real_sound:
            _widen_sound(config)
        sound = config["audio_vae"]["model"]["params"]["ddconfig"]["ch"]
        source = config["transformer"]
        for prefix, width in (("", self.head_width), ("audio_", self.head_width // 2)):
            source[f"{prefix}cross_attention_dim"] = self.heads * width
            for stack in (prefix, f"{prefix}connector_"):
                source |= {f"{stack}num_attention_heads": self.heads, f"{stack}attention_head_dim": width}
        source |= {
            "num_layers": self.layers,
            "connector_num_layers": self.connector_layers,
            "caption_channels": self.gemma_config()["hidden_size"],
            "in_channels": self.codec_width,
            "out_channels": self.codec_width,
            "audio_in_channels": sound,
            "audio_out_channels": sound,
            "positional_embedding_theta": 10000.0,
            "positional_embedding_max_pos": [20, 2048, 2048],
            "audio_positional_embedding_max_pos": [20],
            "connector_positional_embedding_max_pos": [4096],
        }
        vae = config["vae"]
        vae |= dict.fromkeys(("latent_channels", "encoder_base_channels", "decoder_base_channels"), self.codec_width)
        for blocks, multipliers in ((vae["encoder_blocks"], (2, 2, 2, 1)), (vae["decoder_blocks"], (2, 2, 1, 2))):
            blocks[::2] = [["res_x", {"num_layers": count}] for count in self.codec_layers]
            blocks[1::2] = [[kind, {"multiplier": n}] for (kind, _), n in zip(blocks[1::2], multipliers, strict=True)]
        return config

    def upsampler_config(self) -> Config:
        widths = {"in_channels": self.codec_width, "mid_channels": 8 * self.codec_width}
        return demo.UPSAMPLER | widths | {"num_blocks_per_stage": self.codec_layers[0]}

    def gemma_config(self) -> Config:
        config: Config = copy.deepcopy(demo.GEMMA["text_config"])
        return config | {
            "vocab_size": self.vocabulary,
            "hidden_size": 240 * self.gemma_heads,
            "intermediate_size": 960 * self.gemma_heads,
            "num_hidden_layers": self.gemma_layers,
            "num_attention_heads": self.gemma_heads,
            "num_key_value_heads": max(1, self.gemma_heads // 2),
            "head_dim": 256,
            "query_pre_attn_scalar": 256,
            "use_cache": False,
        }


REAL = Shape("real size")
# The text path keeps an eighth of each of its stacks, and so its proportions.
SHALLOW = Shape(
    "real widths, few layers", layers=2, connector_layers=1, gemma_layers=6, vocabulary=64, codec_layers=(1,) * 5
)
NARROW = replace(SHALLOW, name="reduced widths", heads=4, layers=4, gemma_heads=1, codec_width=8, real_sound=False)
TINY = replace(NARROW, name="tiny", heads=1, head_width=32, layers=2, gemma_layers=1)
TINY_CLIP = Clip(64, 64, window=17, overlap=9, chunks=2)


def _widen_sound(config: Config) -> None:
    config["audio_vae"]["model"]["params"]["ddconfig"].update(ch=128, z_channels=8, ch_mult=[1, 2, 4], num_res_blocks=2)
    for name, channels, rates, kernels in (
        ("vocoder", 1536, [5, 2, 2, 2, 2, 2], [11, 4, 4, 4, 4, 4]),
        ("bwe", 512, [6, 5, 2, 2, 2], [12, 11, 4, 4, 4]),
    ):
        config["vocoder"][name] |= {
            "upsample_initial_channel": channels,
            "upsample_rates": rates,
            "upsample_kernel_sizes": kernels,
            "resblock_kernel_sizes": [3, 7, 11],
            "resblock_dilation_sizes": [[1, 3, 5]] * 3,
        }
