"""What both sets of conformance cases need: their layouts, their pass rule, and a case as a window's inputs."""

from dataclasses import dataclass, replace

import torch

from ltxchain import recipe
from ltxchain.model import sampler
from ltxchain.model.denoiser import Tokens
from ltxchain.model.window import Guide, Latents, WindowInputs


# The cases have channels before time; ltxchain has them last.
def video_in(x):
    return x[0].permute(1, 2, 3, 0)


def video_out(x):
    return x.permute(3, 0, 1, 2)[None]


def audio_in(x):
    return x[0].transpose(0, 1).flatten(1)


@dataclass(frozen=True)
class Cases:
    manifest: dict
    stored: dict
    formula: object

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
        return recipe.Guidance(recipe.Scales(**spec["video"]), recipe.Scales(**spec["audio"]), (*spec["stg_blocks"],))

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
            stage = recipe.Stage(1, (sigma, next_sigma), ancestral)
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
