"""The files near a model that may be its other parts: beside it, or in ComfyUI's folders."""

from contextlib import suppress
from pathlib import Path

_MODEL_FOLDERS = "diffusion_models", "unet", "checkpoints"
# ComfyUI's own loaders read the audio VAE and the projection from `checkpoints`.
FOLDERS = {
    "video_vae": ("vae",),
    "diffusion_vae": ("vae",),
    "audio_vae": ("vae", "checkpoints"),
    "text_projection": ("text_encoders", "clip", "checkpoints"),
    "text_encoder": ("text_encoders", "clip"),
    "upsampler": ("latent_upscale_models",),
}


def near(model: Path, argument: str) -> list[Path]:
    """The files and folders that could be that part. One that is linked under two names is listed once."""
    here = model.parent
    roots = [here, here.parent]
    if here.parent.name in _MODEL_FOLDERS:  # people sort their models into subfolders
        roots.append(here.parent.parent)
    paths = _inside(here)
    for folder in (root / name for root in roots for name in FOLDERS[argument]):
        entries = _inside(folder)
        paths += entries + [path for entry in entries for path in _inside(entry)]
    distinct = {path.resolve(): path for path in reversed(paths) if path.exists()}
    distinct.pop(model.resolve(), None)
    return sorted(distinct.values())


def _inside(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return []
