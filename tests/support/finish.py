"""The conformance set of the diffusion decoder and the detailed recipe, and its tiny LTX-2.5.

LTXCHAIN_CONFORMANCE_FINISH names another set of the same form.
"""

import os
from pathlib import Path

import ltxchain
from tests.support.checkpoints import DATA
from tests.support.conformance import Cases

FOLDER = Path(os.environ.get("LTXCHAIN_CONFORMANCE_FINISH") or DATA / "conformance-finish")
CASES = Cases.read(FOLDER)
# By the option of `load` that takes each.
PARTS = {
    "model": "transformer_25",
    "text_encoder": "text_encoder_25",
    "video_vae": "video_vae_25",
    "audio_vae": "audio_vae_25",
    "upsampler": "upsampler",
}


def write_files(folder):
    """The paths of the model's parts, the diffusion VAE and the detailed recipe's LoRA, by the listing's names."""
    return CASES.write_files(folder, [*PARTS.values(), "diffusion_vae_25", "detail_lora"])


def load(files, **options):
    """In float32 on the CPU, with the convolutional VAE, unless `options` say otherwise."""
    parts = {option: files[name] for option, name in PARTS.items()}
    return ltxchain.load(**parts | {"device": "cpu", "precision": "fp32"} | options)
