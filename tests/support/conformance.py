"""What both sets of conformance cases need: their layouts, their pass rule, and a case as a window's inputs."""

import json
import lzma
import zlib
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load

from ltxchain import recipe
from ltxchain.model import sampler
from ltxchain.model.block import run_block
from ltxchain.model.denoiser import Denoiser
from ltxchain.model.tokens import Tokens
from ltxchain.model.window import Guide, Latents, WindowInputs
from ltxchain.placement.needs import Demand
from ltxchain.track.windows import Geometry
from tests.support.media_files import write_clip


@contextmanager
def on_device(pipe, phase, loras=()):
    """Yields the placement and the blocks, with that phase's weights on the device."""
    demand = Demand(Geometry((128, 128), (2, 1)), 1, 1, prompts=0, picture_frames=1, encodes_sound=True)
    with pipe._model.placement.on_device(phase, demand, loras) as blocks:
        yield pipe._model.placement, blocks


@contextmanager
def denoiser_of(pipe, run_block=run_block, portion_tokens=None, loras=()):
    with on_device(pipe, "denoise", loras) as (placement, blocks):
        yield Denoiser(placement.network("transformer"), blocks, None, pipe._model.device, run_block, portion_tokens)


# The cases have channels before time; ltxchain has them last.
def video_in(x):
    return x[0].permute(1, 2, 3, 0)


def video_out(x):
    return x.permute(3, 0, 1, 2)[None]


def audio_in(x):
    return x[0].transpose(0, 1).flatten(1)


class _CaseEndedError(Exception):
    """Stops a render that has given all of a case's outputs."""


@dataclass(frozen=True)
class Cases:
    manifest: dict
    stored: dict

    @classmethod
    def read(cls, folder):
        """The bundled sets are compressed. Another set need not be."""
        path = next(folder.glob("cases.safetensors*"))
        stored = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        return cls(json.loads((folder / "manifest.json").read_text()), load(stored))

    def formula(self, name, shape, mean=0, std=1):
        state = np.random.RandomState((zlib.crc32(name.encode()) + self.manifest["seed"]) % 2**32)
        return torch.from_numpy(mean + std * state.standard_normal(shape)).float()

    def __getitem__(self, case):
        return self.manifest["cases"][case]

    def named(self, *prefixes):
        return [case for case in self.manifest["cases"] if case.startswith(prefixes)]

    def input(self, case, name):
        return self.formula(f"{case}.{name}", **self[case]["formula_inputs"][f"{case}.{name}"])

    def has(self, case, name):
        return f"{case}.{name}" in self[case]["formula_inputs"]

    def audio_out(self, x):
        config = self.manifest["model"]["metadata"]["config"]["audio_vae"]["model"]["params"]["ddconfig"]
        return x.unflatten(1, (config["z_channels"], -1)).transpose(0, 1)[None]

    def check(self, case, outputs):
        for name, spec in self[case]["outputs"].items():
            got, expected = outputs[name.removeprefix(f"{case}.")].cpu(), self.stored[name]
            assert list(got.shape) == spec["shape"], name
            got = got.flatten()[:: spec["stride"]] if "stride" in spec else got
            assert (got - expected).norm() / expected.norm() <= self[case]["tolerance"], name

    def noise(self, case, prefix, modality, shape, step=None):
        """Noise that the case lacks must have no effect, so it is large."""
        prefix += "" if step is None else f"step{step}."
        if not self.has(case, f"{prefix}{modality}_noise"):
            return torch.full(shape, 1000.0)
        names = [modality, *["keyframe"] * (modality == "video" and self.has(case, "keyframe"))]
        convert = audio_in if modality == "audio" else video_in
        return torch.cat([convert(self.input(case, f"{prefix}{name}_noise")) for name in names])

    def guidance(self, case):
        if not (spec := self[case].get("guidance")):
            return None
        return recipe.Guidance(
            recipe.ModalityScales(**spec["video"]), recipe.ModalityScales(**spec["audio"]), (*spec["stg_blocks"],)
        )

    def window(self, case):
        """A case of one step: its start, and what it is given."""
        spec, start, held = self[case], [], []
        for modality, convert in (("video", video_in), ("audio", audio_in)):
            start.append(convert(self.input(case, f"{modality}_start")))
            clean, mask = torch.zeros_like(start[-1]), torch.ones(len(start[-1]))
            if count := spec[f"{modality}_prefix"]:
                clean[:count], mask[:count] = convert(self.input(case, f"{modality}_prefix")), 0
            if count := spec[f"{modality}_suffix"]:
                clean[-count:], mask[-count:] = convert(self.input(case, f"{modality}_suffix")), 0
            held += [clean, mask]
        guides = []
        if "keyframe_frame" in spec:
            latents = video_in(self.input(case, "keyframe"))
            guides.append(Guide.keyframe(latents, spec["keyframe_frame"], spec["keyframe_strength"]))
        if "reference_first" in spec:
            settings = (spec[f"reference_{key}"] for key in ("first", "downscale_factor", "strength"))
            guides.append(Guide.reference(video_in(self.input(case, "reference")), *settings))
        inputs = WindowInputs(*held, spec["fps"], tuple(guides))
        if spec["audio_frozen"]:
            inputs = replace(inputs, audio=start[1], audio_mask=torch.zeros(len(start[1])), frozen_audio=True)
        return Latents(*start), inputs

    def check_step(self, case, denoiser, prompt, negative=None):
        spec, (start, inputs) = self[case], self.window(case)
        sigma, tokens = spec["sigma"], Tokens(inputs, denoiser.device.torch)
        given, guidance = tokens.given(), self.guidance(case) or recipe.Guidance()

        def noise(step=None):
            return tokens.noise(lambda *asked: self.noise(case, "", *asked), step)

        def step(next_sigma, ancestral=False):
            stage = recipe.Stage(1, (sigma, next_sigma), ancestral=ancestral)
            return next(sampler.steps(lambda *_: passes, mixed, *given, stage, guidance, noise))

        mixed = Latents(*(g.mix(x, n, sigma) for g, x, n in zip(given, tokens.padded(start), noise(), strict=True)))
        passes = denoiser.velocities(tokens, guidance, prompt, negative)(mixed, sigma)
        results = {f"velocity_{name}": velocity for name, velocity in passes.items()}
        results |= {"mixed": mixed, "velocity": passes["positive"], "denoised": step(0.0, ancestral=True)}
        if "next_sigma" in spec:
            results["next"] = step(spec["next_sigma"], spec.get("sampler") == "ancestral")

        parts = {"video": inputs.video}
        parts |= {"reference" if guide.is_reference else "keyframe": guide.latents for guide in inputs.guides}
        outputs = {}
        for name, state in results.items():
            pieces = state.video.flatten().split([latents.numel() for latents in parts.values()])
            for (part, latents), piece in zip(parts.items(), pieces, strict=True):
                outputs[f"{part}_{name}"] = video_out(piece.view(latents.shape))
            outputs[f"audio_{name}"] = self.audio_out(state.audio[0, :, 0])
        self.check(case, outputs)

    def check_chain(self, case, pipe, prompt, folder, monkeypatch):
        """A real render, with the case's noise. Its track goes on for a window, since the last gets extra audio."""
        spec, denoise, done, outputs = self[case], Denoiser.denoise, Counter(), {}

        def with_the_cases_noise(denoiser, stage, inputs, prompt, negative, earlier, noise, stepped):
            number = 1 if earlier is None else 2
            window = f"w{done[number]}"
            assert stage.sigmas == pytest.approx(spec["sigmas"][number - 1], abs=1e-6)
            assert bool(stage.loras) == (number in spec.get("lora_stages", ()))
            if done[number] == spec["windows"]:
                if number == len(spec["sigmas"]):
                    raise _CaseEndedError
                return Latents(inputs.video, inputs.audio)
            noise = partial(self.noise, case, f"{window}.s{number}.")
            result = denoise(denoiser, stage, inputs, prompt, negative, earlier, noise, stepped)
            for name in (f"{window}.s{number}", window):
                outputs[f"{name}.video"] = video_out(result.video)
                outputs[f"{name}.audio"] = self.audio_out(result.audio)
            outputs.update({f"{window}.reference": video_out(guide.latents) for guide in inputs.references})
            done[number] += 1
            return result

        monkeypatch.setattr(Denoiser, "denoise", with_the_cases_noise)
        frames = spec["frames"] + spec["windows"] * (spec["frames"] - spec["overlap"])
        with pytest.raises(_CaseEndedError):
            pipe.txt2vid(
                prompt,
                folder / "chain.mkv",
                frames=frames,
                size=(spec["width"], spec["height"]),
                fps=spec["fps"],
                window=spec["frames"],
                overlap=spec["overlap"],
                stages=len(spec["sigmas"]),
                progress=False,
                **self._guidance_keys(case),
                **self._reference_keys(case, frames, folder),
            )
        self.check(case, outputs)

    def _guidance_keys(self, case):
        spec = self[case]
        if "guidance" not in spec:
            return {}
        video, audio = (dict(spec["guidance"][modality]) for modality in ("video", "audio"))
        keys = {"steps": spec["steps"], "guidance": video.pop("cfg"), "negative_prompt": spec["negative_prompt"]}
        audio["guidance"] = audio.pop("cfg")
        scales = video | {f"audio_{name}": value for name, value in audio.items()}
        return keys | {"scales": scales | {"stg_blocks": spec["guidance"]["stg_blocks"]}}

    def _reference_keys(self, case, frames, folder):
        if not self.has(case, "reference_frames"):
            return {}
        pixels = self.input(case, "reference_frames").round().clamp(0, 255).byte().numpy()
        pixels = np.pad(pixels, [(0, frames - len(pixels)), *[(0, 0)] * 3], mode="edge")
        path = write_lossless(folder / "reference.mkv", pixels, self[case]["fps"])
        return {"reference": path, "reference_strength": self[case]["reference_strength"]}


def write_lossless(path, pixels, fps=24):
    return write_clip(path, pixels, fps, codec="ffv1", pixel_format="bgr0")
