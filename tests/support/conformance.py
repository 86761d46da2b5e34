"""What the sets of conformance cases need: their layouts, their pass rule, and a case as a window's inputs."""

import json
import lzma
import zlib
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load, save_file

from ltxchain import Track, recipe
from ltxchain.model import sampler
from ltxchain.model.block import run_block
from ltxchain.model.denoiser import Denoiser
from ltxchain.model.tokens import Tokens
from ltxchain.model.window import Guide, Latents, WindowInputs
from ltxchain.placement.needs import Demand, StageExtras
from ltxchain.track.windows import Geometry, audio_latents_touching, video_latents_touching
from tests.support.checkpoints import character_tokenizer, read_table, write_gemma_folder
from tests.support.media_files import write_clip


@contextmanager
def on_device(pipe, phase, loras=(), branches=()):
    """Yields the placement and the blocks, with that phase's weights on the device. `branches` are a stage's."""
    beside = pipe._model.checkpoint.branches.chosen(branches, {})
    extras = (StageExtras(branches=frozenset([beside])),) * 2
    demand = Demand(Geometry((128, 128), (2, 1)), 1, 1, prompts=0, picture_frames=1, encodes_sound=True, extras=extras)
    with pipe._model.placement.on_device(phase, demand, loras, branches=beside) as blocks:
        yield pipe._model.placement, blocks


@contextmanager
def denoiser_of(pipe, run_block=run_block, portion_tokens=None, loras=(), branches=()):
    with on_device(pipe, "denoise", loras, branches) as (placement, blocks):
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
    folder: Path

    @classmethod
    def read(cls, folder):
        """The bundled sets are compressed. Another set need not be."""
        path = next(folder.glob("cases.safetensors*"))
        stored = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        return cls(json.loads((folder / "manifest.json").read_text()), load(stored), folder)

    def write_files(self, folder, names=None):
        """The files of the listing that have these names, or all of them. Gives their paths by name."""
        tensors, paths = defaultdict(dict), {}
        for row in read_table(next(self.folder.glob("tensors.tsv*"))):
            if names is None or row["file"] in names:
                shape = [int(side) for side in row["shape"].split(",")]
                tensors[row["file"]][row["name"]] = self.formula(
                    row["name"], shape, float(row["mean"]), float(row["std"])
                )
        for name, weights in tensors.items():
            spec = self.manifest[name]
            total = sum(tensor.double().abs().sum() for tensor in weights.values())
            assert (len(weights), total) == (spec["tensors"], pytest.approx(spec["abs_sum"], rel=1e-9))
            if name == "gemma":
                paths[name] = folder / name
                write_gemma_folder(paths[name], {"text_config": spec["text_config"]})
                save_file(weights, paths[name] / "model.safetensors")
                continue
            if name == "text_encoder_25":
                tokenizer = list(character_tokenizer().to_str().encode())
                weights["tokenizer_json"] = torch.tensor(tokenizer, dtype=torch.uint8)
            metadata = {key: v if isinstance(v, str) else json.dumps(v) for key, v in spec["metadata"].items()}
            paths[name] = folder / f"{name}.safetensors"
            save_file(weights, paths[name], metadata)
        return paths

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
        noise = torch.cat([convert(self.input(case, f"{prefix}{name}_noise")) for name in names])
        return torch.cat([noise, torch.full((shape[0] - len(noise), *shape[1:]), 1000.0)])  # for carried slots

    def pixels(self, case, name):
        return self.input(case, name).round().clamp(0, 255).byte().numpy()

    def guidance(self, case):
        if not (spec := self[case].get("guidance")):
            return None
        return recipe.Guidance(
            recipe.ModalityScales(**spec["video"]), recipe.ModalityScales(**spec["audio"]), (*spec["stg_blocks"],)
        )

    def window(self, case):
        """A case of one step or one stage: its start, and what it is given."""
        spec, start, held = self[case], [], []
        for modality, convert in (("video", video_in), ("audio", audio_in)):
            start.append(convert(self.input(case, f"{modality}_start")))
            clean, mask = torch.zeros_like(start[-1]), torch.ones(len(start[-1]))
            if count := spec.get(f"{modality}_prefix"):
                clean[:count], mask[:count] = convert(self.input(case, f"{modality}_prefix")), 0
            if count := spec.get(f"{modality}_suffix"):
                clean[-count:], mask[-count:] = convert(self.input(case, f"{modality}_suffix")), 0
            held += [clean, mask]
        guides = []
        if "keyframe_frame" in spec:
            latents = video_in(self.input(case, "keyframe"))
            guides.append(Guide.keyframe(latents, spec["keyframe_frame"], spec["keyframe_strength"]))
        if "reference_first" in spec:
            settings = (spec[f"reference_{key}"] for key in ("first", "downscale_factor", "strength"))
            guides.append(Guide.reference(video_in(self.input(case, "reference")), *settings))
        if self.has(case, "sheet"):
            guides.append(Guide.sheet(video_in(self.input(case, "sheet")), len(start[0])))
        voice = audio_in(self.input(case, "voice")) if self.has(case, "voice") else None
        inputs = WindowInputs(*held, spec["fps"], tuple(guides), voice=voice, slots=tuple(spec.get("slots", ())))
        if "redo_seconds" in spec:
            inputs = self._redoing(case, inputs, Latents(*start))
        if spec["audio_frozen"]:
            inputs = replace(inputs, audio=start[1], audio_mask=torch.zeros(len(start[1])), frozen_audio=True)
        if inputs.slots:
            start[0] = torch.cat([start[0], video_in(self.input(case, "slot_start"))])
        return Latents(*start), inputs

    def _redoing(self, case, inputs, old_take):
        spec = self[case]
        seconds = [Fraction(str(time)) for time in spec["redo_seconds"]]
        masks = Latents(*(torch.zeros(len(latents)) for latents in old_take))
        if spec["video_frozen"]:
            mask, redone = masks.audio, audio_latents_touching(*seconds)
        else:
            mask, redone = masks.video, video_latents_touching(*seconds, Fraction(spec["fps"]))
        assert [redone.start, min(redone.stop, len(mask))] == spec["redone_latents"]
        mask[redone.start : redone.stop] = 1
        given = {"video": old_take.video, "video_mask": masks.video, "audio": old_take.audio, "audio_mask": masks.audio}
        return replace(inputs, **given, frozen_video=spec["video_frozen"])

    def check_step(self, case, denoiser, prompt, negative=None):
        spec, (start, inputs) = self[case], self.window(case)
        sigma, tokens = spec["sigma"], Tokens(inputs, denoiser.device.torch)
        guidance = replace(self.guidance(case) or recipe.Guidance(), identity=spec.get("identity_scale", 0.0))
        given = tokens.given()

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

        parts = {"video": inputs.video, "slot": start.video[len(inputs.video) :]}
        parts |= {"reference" if guide.is_reference else "keyframe": guide.latents for guide in inputs.guides}
        outputs = {}
        for name, state in results.items():
            pieces = state.video.flatten().split([latents.numel() for latents in parts.values()])
            for (part, latents), piece in zip(parts.items(), pieces, strict=True):
                outputs[f"{part}_{name}"] = video_out(piece.view(latents.shape))
            outputs[f"audio_{name}"] = self.audio_out(state.audio[0, : len(inputs.audio), 0])
        self.check(case, outputs)

    def check_chain(self, case, pipe, prompt, folder, monkeypatch, shot=(), **track_keys):
        """A real render, with the case's noise. Its track goes on for a window, since the last gets extra audio."""
        spec, denoise, done, outputs = self[case], Denoiser.denoise, Counter(), {}

        def with_the_cases_noise(denoiser, stage, inputs, prompt, negative, earlier, noise, stepped):
            number = 1 if earlier is None else 2
            window = f"w{done[number]}"
            assert stage.sigmas == pytest.approx(spec["sigmas"][number - 1], abs=1e-6)
            assert bool(stage.loras or stage.branches) == (number in spec.get("lora_stages", ()))
            if done[number] == spec["windows"]:
                if number == len(spec["sigmas"]):
                    raise _CaseEndedError
                return Latents(torch.cat([inputs.video, inputs.video[: len(inputs.slots)]]), inputs.audio)
            if "slots" in spec:
                assert list(inputs.slots) == spec["slots"][done[number]]
                assert [guide.spans[0][0] for guide in inputs.keyframes] == spec["keyframe_frames"][done[number]]
            noise = partial(self.noise, case, f"{window}.s{number}.")
            result = denoise(denoiser, stage, inputs, prompt, negative, earlier, noise, stepped)
            for name in (f"{window}.s{number}", window):
                outputs[f"{name}.video"] = video_out(result.video[: len(inputs.video)])
                outputs[f"{name}.slots"] = video_out(result.video[len(inputs.video) :])
                outputs[f"{name}.audio"] = self.audio_out(result.audio)
            outputs.update({f"{window}.reference": video_out(guide.latents) for guide in inputs.references})
            done[number] += 1
            return result

        monkeypatch.setattr(Denoiser, "denoise", with_the_cases_noise)
        frames = spec["frames"] + spec["windows"] * (spec["frames"] - spec["overlap"])
        shot = {"prompt": prompt, "frames": frames, **self._reference_keys(case, frames, folder), **dict(shot)}
        track = Track(
            shots=[shot],
            size=(spec["width"], spec["height"]),
            fps=spec["fps"],
            window=spec["frames"],
            overlap=spec["overlap"],
            stages=len(spec["sigmas"]),
            **self._guidance_keys(case),
            **track_keys,
        )
        with pytest.raises(_CaseEndedError):
            pipe.render(track, folder / "chain.mkv", progress=False)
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
        pixels = self.pixels(case, "reference_frames")
        pixels = np.pad(pixels, [(0, frames - len(pixels)), *[(0, 0)] * 3], mode="edge")
        path = write_lossless(folder / "reference.mkv", pixels, self[case]["fps"])
        return {"reference": path, "reference_strength": self[case]["reference_strength"]}


def write_lossless(path, pixels, fps=24):
    return write_clip(path, pixels, fps, codec="ffv1", pixel_format="bgr0")
