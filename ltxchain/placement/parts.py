"""The groups of weights that board the device together, by the names in their component."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    component: str
    prefixes: tuple[str, ...] = ("",)
    blocks: str | None = None  # the stack that may be streamed
    mappable: bool = True  # convolutions are laid out anew in RAM, so they cannot stay on disk

    def block_of(self, name: str) -> str | None:
        """The path of the block that a tensor or a module is in."""
        stack = f"{self.blocks}."
        return stack + name.removeprefix(stack).partition(".")[0] if self.blocks and name.startswith(stack) else None


# In order of reuse, which is the order in which they get pinned memory.
PARTS = {
    "transformer": Part("transformer", blocks="transformer_blocks"),
    "upsampler": Part("upsampler", mappable=False),
    "video_statistics": Part("vae", ("latents_",), mappable=False),
    "audio_statistics": Part("audio_vae", ("latents_",), mappable=False),
    "video_decoder": Part("vae", ("decoder.",), mappable=False),
    "diffusion_decoder": Part("diffusion_decoder", mappable=False),
    "audio_decoder": Part("audio_vae", ("decoder.",), mappable=False),
    "vocoder": Part("vocoder", mappable=False),
    "video_encoder": Part("vae", ("encoder.",), mappable=False),
    "audio_encoder": Part("audio_vae", ("encoder.",), mappable=False),
    "gemma": Part("gemma", ("layers.", "norm.", "rotary_emb."), blocks="layers"),
    "projections": Part("connectors", ("video_text_proj_in.", "audio_text_proj_in.")),
    "video_connector": Part("connectors", ("video_connector.",), blocks="video_connector.transformer_blocks"),
    "audio_connector": Part("connectors", ("audio_connector.",), blocks="audio_connector.transformer_blocks"),
}
