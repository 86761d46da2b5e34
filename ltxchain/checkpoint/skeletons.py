"""From the config in a file's header to a component with no weights."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ltxchain.base.errors import InputError
from ltxchain.checkpoint import configs
from ltxchain.checkpoint.component import MisfitError
from ltxchain.checkpoint.configs import Config
from ltxchain.checkpoint.diffusion_vae import is_diffusion_vae
from ltxchain.checkpoint.families import LTX_2_3, LTX_2_5, Family
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.modules import Network, build_skeleton
from ltxchain.checkpoint.names import PROJECTION

PROJECTION_WEIGHT = f"{PROJECTION}video_aggregate_embed.weight"


def translate(name: str, *files: TensorFile, family: Family = LTX_2_3) -> Config:
    """The component's arguments. Each section is from the first file that has it, or else the published one.

    For the connectors, the last file holds the text projection. Only the first one's config counts.
    """
    if name == "upsampler":
        return configs.upsampler(_stated(files[0]) or family.config["upsampler"])
    if name in ("video_encoder", "diffusion_decoder"):
        return _of_diffusion_vae(name, files[0])
    official = dict(family.config)
    for file in reversed(files[:1] if name == "connectors" else files):
        official |= _stated(file)
    if name != "connectors":
        return getattr(configs, name)(official)  # type: ignore[no-any-return]
    inputs = files[-1].tensors[PROJECTION_WEIGHT].shape[-1]
    return configs.connectors(official, inputs // official["transformer"]["caption_channels"])


def skeleton_of(name: str, files: Sequence[TensorFile], family: Family) -> Network:
    try:
        kind = "video_encoder" if name == "vae" and is_diffusion_vae(files[0]) else name
        config = translate(kind, *files, family=family)
        if config.get("rope_type", "split") != "split" or config.get("decoder_causal"):
            raise ValueError("another version's config")
        return build_skeleton(kind, config)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise _not_of(family, name, files[0], f"its header has no config for the {name} of one") from error


@contextmanager
def assuming_config(name: str, file: TensorFile, family: Family) -> Iterator[None]:
    """A file with no config whose tensors do not fit is some other model, not a damaged one."""
    try:
        yield
    except MisfitError as error:
        if "config" in file.metadata:
            raise
        raise _not_of(family, name, file, f"it has no config, and its {name} is not the published one") from error


def _of_diffusion_vae(name: str, file: TensorFile) -> Config:
    official = LTX_2_5.config | {"diffusion_vae": _stated(file).get("vae", LTX_2_5.config["diffusion_vae"])}
    if name == "video_encoder":
        return configs.video_encoder(official)
    return configs.diffusion_decoder(official) | {"has_type_emb": any(key.endswith(".type_emb") for key in file.stored)}


def _stated(file: TensorFile) -> Config:
    return dict(json.loads(file.metadata.get("config", "{}")))


def _not_of(family: Family, name: str, file: TensorFile, reason: str) -> InputError:
    kind = {"upsampler": "upsampler", "vae": "video VAE", "audio_vae": "audio VAE", "vocoder": "audio VAE"}
    kind["diffusion_decoder"] = "diffusion VAE"
    return file.refusal(f"is not an {family.title} {kind.get(name, 'checkpoint')}: {reason}. Give Lightricks' file.")
