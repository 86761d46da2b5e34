"""LoRA files, however their trainer names things, as changes to a checkpoint's weights."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path

from ltxchain.base.errors import warn
from ltxchain.base.remedies import setting
from ltxchain.checkpoint.adapters import Adapter, Difference, Kronecker, LowRank
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.sources.hub import HubFile

Roles = dict[str, Stored]  # the tensors that a file has for one module

_LOKR_ROLES = "lokr_w1", "lokr_w1_a", "lokr_w1_b", "lokr_w2", "lokr_w2_a", "lokr_w2_b"
# By what follows the module's name.
_ROLES = {
    ".lora_A": "down",
    ".lora_B": "up",
    **{
        start + role: role for start in (".lora_", ".lora.", "_lora.", ".lora_linear_layer.") for role in ("down", "up")
    },
    **{f".{role}": role for role in ("alpha", "diff", "diff_b", *_LOKR_ROLES)},
}
_NAME = re.compile(rf"(.+)({'|'.join(map(re.escape, _ROLES))})(?:\.default(?:_0)?)?(?:\.weight)?")
_PREFIX = re.compile(
    r"^((base_model|model|diffusion_model|transformer|unet|connectors)\.|(lora_unet|lora_transformer|lycoris)_"
    r"(model_)?(diffusion_model_)?)+"
)
_OTHER_KINDS = "Get a plain LoRA or a LoKr of it, or a checkpoint with it merged in."
_UNSUPPORTED = {
    r"dora_scale|lora_magnitude_vector": f"is a DoRA, which is not supported. {_OTHER_KINDS}",
    r"\.hada_": f"is a LoHa, which is not supported. {_OTHER_KINDS}",
    r"\.(lokr_t2|lora_mid)": f"is a LoRA with Tucker factors, which is not supported. {_OTHER_KINDS}",
    r"^(lora_te|text_encoders?\.)|language_model|layers[._]\d+[._](self_attn|mlp)[._]": (
        "is a LoRA for Gemma, the text encoder, which is not supported. Leave it out, or give a Gemma with it "
        "merged in as text_encoder."
    ),
}
_ONLY_IN_LTX_2_0 = re.compile(
    r"(audio_)?caption_projection_|(text_embedding_projection_)?aggregate_embed$|text_proj_in$"
)
_LTX_2_0_CONNECTOR_WIDTH = 3840
_TEXT_LAYER = re.compile(r"(video|audio)_((embeddings_)?connector_|text_proj_in)|text_embedding_projection_")
_HDR_KEYS = "hdr_transform", "use_hdr_transform"


class LoraFile:
    """A LoRA that is `for_one_stage` changes the transformer alone, since the stages share a prompt's embeddings."""

    def __init__(
        self, location: Path | HubFile, strength: float, for_one_stage: bool = False, argument: str = "lora"
    ) -> None:
        self.file = TensorFile(location, argument)
        self._refuse_hdr()
        self.strength = strength
        self._for_one_stage = for_one_stage
        self._alpha = self._alpha_in_header()
        self._modules = self._group_by_module()
        self._claimed: set[str] = set()  # names of tensors

    @property
    def states_reference(self) -> bool:
        """Whether its metadata shows it to be an IC-LoRA. Not every IC-LoRA's does."""
        return "reference_downscale_factor" in self.file.metadata

    @property
    def reference_downscale_factor(self) -> int:
        """How many times smaller than the picture an IC-LoRA wants its reference video."""
        if (temporal := self._factor("reference_temporal_scale_factor")) > 1:
            raise self.file.refusal(
                f"has a reference_temporal_scale_factor of {temporal}: it wants a reference at a lower frame rate, "
                "which is not supported. Get an IC-LoRA whose factor is 1."
            )
        return self._factor("reference_downscale_factor")

    def claim(self, names: Iterable[str], shape: tuple[int, ...]) -> list[Adapter]:
        """What it adds to the tensor that goes by these names."""
        for name in names:
            module = _canonical(name.removesuffix(".weight").removesuffix(".bias"))
            is_bias = name.endswith(".bias")
            roles = {role: t for role, t in self._modules.get(module, {}).items() if (role == "diff_b") == is_bias}
            if not roles:
                continue
            adapters = self._adapters(roles)
            if adapters and all(adapter.shape == shape for adapter in adapters):
                self._claimed.update(tensor.name for tensor in roles.values())
                return adapters
            if not self._is_for_ltx_2_0(module):
                order = "up", "down", *_LOKR_ROLES, "diff", "diff_b"
                shapes = " and ".join(str(roles[role].shape) for role in order if role in roles) or "missing"
                raise self.file.refusal(f"has factors {shapes} for {name}, which is {shape}. It is for another model.")
        return []

    def refuse_unmatched(self) -> None:
        """Once every component has claimed. Text layers that it cannot change are left out with a warning."""
        older, shared, unknown = [], [], []
        for module, roles in self._modules.items():
            names = [tensor.name for tensor in roles.values() if tensor.name not in self._claimed]
            if not names:
                continue
            if self._claimed and self._is_for_ltx_2_0(module):
                older += names
            elif self._for_one_stage and _TEXT_LAYER.match(module):
                shared += names
            else:
                unknown += names
        if unknown:
            raise self.file.refusal(
                f"has {len(unknown)} tensor(s) that match no layer, such as {unknown[0]!r:.200}. "
                "It is for another model."
            )
        if shared and not self._claimed:
            raise self.file.refusal(
                "changes only the text connectors, which both stages share. Give it as " + setting("lora") + "."
            )
        if shared:
            warn(
                f"{len(shared)} of the {len(self.file.tensors)} tensors of {self.file.name!r} are for the text "
                f"connectors, such as {shared[0]!r:.200}. Both stages share those, so a LoRA for one stage leaves "
                "them as they are."
            )
        if older:
            warn(
                f"{self.file.name!r} is a LoRA for LTX-2.0. {len(older)} of its {len(self.file.tensors)} tensors are "
                f"for text layers that this model lacks, such as {older[0]!r:.200}, and are left out. "
                "Its effect may differ, so prefer a LoRA that was trained for this model."
            )

    def _refuse_hdr(self) -> None:
        for key in _HDR_KEYS:
            if (stated := str(self.file.metadata.get(key, ""))).lower() not in ("", "false", "none", "0"):
                raise self.file.refusal(
                    f"is an HDR LoRA: its {key} is {stated!r:.20}. It makes a log picture, which would look washed "
                    "out in the BT.709 files that ltxchain writes. Leave it out."
                )

    def _group_by_module(self) -> dict[str, Roles]:
        if not self.file.tensors:
            raise self.file.refusal("has no tensors. Give a LoRA for LTX-2.")
        names = "\n".join(self.file.tensors)
        for pattern, problem in _UNSUPPORTED.items():
            if re.search(pattern, names, re.MULTILINE):
                raise self.file.refusal(problem)
        modules: dict[str, Roles] = {}
        for name, tensor in self.file.tensors.items():
            match = _NAME.fullmatch(name)
            if not match or modules.setdefault(_canonical(match[1]), {}).setdefault(_ROLES[match[2]], tensor) != tensor:
                raise self.file.refusal(f"has {name!r:.200}, which is no part of a LoRA or a LoKr. Give one for LTX-2.")
            if match[2] == ".alpha" and math.prod(tensor.shape) != 1:
                raise self.file.refusal(f"has {name!r:.200} as {tensor.shape}, not one number. Export it again.")
        return modules

    def _adapters(self, roles: Roles) -> list[Adapter]:
        def present(*wanted: str) -> tuple[Stored, ...]:
            return tuple(roles[role] for role in wanted if role in roles)

        alpha = roles.get("alpha", self._alpha)
        adapters: list[Adapter] = []
        if factors := present("up", "down"):
            adapters.append(LowRank(self.file, self.strength, factors, alpha))
        if present(*_LOKR_ROLES):
            outer, inner = (present(side) or present(f"{side}_a", f"{side}_b") for side in ("lokr_w1", "lokr_w2"))
            adapters.append(Kronecker(self.file, self.strength, outer, inner, alpha))
        return adapters + [Difference(self.file, self.strength, tensor) for tensor in present("diff", "diff_b")]

    def _is_for_ltx_2_0(self, module: str) -> bool:
        """Its blocks have the shapes of later versions, and its text layers do not."""
        return bool(_ONLY_IN_LTX_2_0.match(module)) or ("connector" in module and self._has_ltx_2_0_connectors())

    def _has_ltx_2_0_connectors(self) -> bool:
        return any(
            _LTX_2_0_CONNECTOR_WIDTH in (adapter.shape or ())
            for module, roles in self._modules.items()
            if "connector" in module
            for adapter in self._adapters(roles)
        )

    def _factor(self, key: str) -> int:
        stated = str(self.file.metadata.get(key, 1))
        if not (match := re.fullmatch(r"([1-9][0-9]?)(\.0*)?", stated.strip())):
            raise self.file.refusal(f"has the {key} {stated!r:.20}, which is no small whole number. Export it again.")
        return int(match[1])

    def _alpha_in_header(self) -> float | None:
        """diffusers saves PEFT's settings there, with each key behind its component's name."""
        try:
            saved = json.loads(self.file.metadata.get("lora_adapter_metadata", "{}"))
            settings = {key.removeprefix("transformer."): value for key, value in saved.items()}
            alpha = float(settings["lora_alpha"]) if "lora_alpha" in settings else None
        except (ValueError, TypeError, AttributeError) as error:
            raise self.file.refusal("has unreadable lora_adapter_metadata. Export it again.") from error
        for key in ("alpha_pattern", "use_rslora", "use_dora"):
            if settings.get(key):
                raise self.file.refusal(f"was trained with {key}, which is not supported. Merge it into the model.")
        return alpha


def _canonical(module: str) -> str:
    """Some trainers write underscores for dots, and musubi leaves `video` out of the video connector's name."""
    return re.sub(r"^(?=embeddings_connector)", "video_", _PREFIX.sub("", module).replace(".", "_"))
