"""Which kernels a render runs on. The card chooses, and the work folder records the choice."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from ltxchain.base.errors import InputError, NotEnoughMemoryError
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import setting
from ltxchain.checkpoint.diffusion_vae import DiffusionDecoderNetwork
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.kernel_set import Kernels
from ltxchain.kernels.precision import NVFP4, Precision
from ltxchain.memory.budget import MIB
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.model import video_codec
from ltxchain.model.block import BlockFunction, run_block
from ltxchain.options import Options
from ltxchain.placement.weights import Weights
from ltxchain.tuning import lossy_races, products, races
from ltxchain.tuning.codec_race import codec_race
from ltxchain.tuning.compiled import CompiledBlock
from ltxchain.tuning.measurements import checked_once, measured_once
from ltxchain.tuning.neighbourhood_race import neighbourhood_race
from ltxchain.tuning.race import Entry, Race

_FORCING_VARIABLE = "LTXCHAIN_KERNELS"
_NAMES = "library", "triton", "compiled", "plain"
_COMPILE_SECONDS = 60  # an estimate, for both stages' shapes
# What compiling takes off the bytes that a step's elementwise kernels move, at 960x960x121.
# Those for fp8 and nf4 are estimates, and the others are counts.
_STEP_OPERATIONS = 553e12
_SAVED_ON_NORMS = {"plain": 166e9, "library": 120e9}
_SAVED_ON_PLAIN_LAYERS = {"int8": 560e9, "fp8": 400e9, "nf4": 120e9}


@dataclass(frozen=True)
class KernelChoice:
    attention: tuple[str, ...]  # PyTorch's exact kernels, the preferred one first
    compile: bool
    # These three are None in a work folder from before they were chosen.
    layers: str | None = None
    norms: str | None = None
    precision: str | None = None  # that they were chosen for

    def to_record(self) -> dict[str, Any]:
        names = {"layers": self.layers, "norms": self.norms, "kernels_for": self.precision}
        return {"attention": list(self.attention), "compile": self.compile, **names}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "KernelChoice | None":
        """None if it is damaged."""
        match {"layers": None, "norms": None, "kernels_for": None, **record}:
            case {
                "attention": [*attention],
                "compile": bool(compile),
                "layers": str() | None as layers,
                "norms": str() | None as norms,
                "kernels_for": str() | None as precision,
            }:
                return cls(tuple(map(str, attention)), compile, layers, norms, precision)
        return None


class KernelChooser:
    """One device's kernels. Each is checked once in a pipeline's life, and each notice is given once."""

    def __init__(self, device: Device, options: Options) -> None:
        self._device = device
        self._options = options
        self._attention: dict[torch.dtype, list[str]] = {}
        self._entries: dict[tuple[object, ...], Entry] = {}  # by `Race.case`
        self._checked: set[tuple[str, str]] = set()  # components and precisions whose plain layers are right
        self._compiled: CompiledBlock | None = None

    def choose(self, weights: Weights, recorded: KernelChoice | None = None, operations: float = 0.0) -> KernelChoice:
        """For the transformer. What was `recorded` is kept where it still works, so that a film rounds one way.

        `operations` is the arithmetic of all the track's denoising.
        """
        device, precision = self._device, weights.precision
        config = weights.component.skeleton.config
        heads, head_width = config.num_attention_heads, config.attention_head_dim
        if recorded and recorded.precision not in (None, precision.name):
            recorded = None
        forced = _forced()
        recorded_layers, recorded_norms = (recorded.layers, recorded.norms) if recorded else (None, None)
        raced = precision.spared or precision  # 4-bit layers have one kernel, so the race is for the others

        self.require_lossy(weights)
        with self._checking():
            compile = self._options.compile
            if compile is None and forced:
                compile = forced == "compiled"
            elif compile is None and recorded:
                compile = recorded.compile and races.has_triton(device)
            race = races.layer_race(device, raced, weights.product_shapes, heads, heads * head_width, bool(compile))
            layers = self._winner(race, forced, recorded_layers)
            if layers == "plain":
                self.check(weights)
            is_wanted = race.case("library") in self._entries or (forced or recorded_norms) == "library"
            with_library = is_wanted and "library" in race.candidates and self._passes(race, "library")
            race = races.norm_race(device, precision, heads, head_width, with_library)
            norms = self._winner(race, forced, recorded_norms)
            if compile is None:
                compile = self._compiling_saves(precision, layers, norms, operations) > _COMPILE_SECONDS

            if precision.dtype not in self._attention:
                self._attention[precision.dtype] = races.attention_kernels(device, heads, head_width, precision.dtype)
            attention = tuple(self._attention[precision.dtype])
            if recorded and recorded.attention and set(recorded.attention) <= set(attention):
                attention = recorded.attention
        return KernelChoice(attention, compile, layers, norms, precision.name)

    def for_decoder(self, network: Network) -> str:
        """The diffusion decoder's attention, or what runs between the other decoder's convolutions."""
        if isinstance(network, DiffusionDecoderNetwork):
            windows, dtype = map(tuple, network.config.stage_kernels), next(network.parameters()).dtype
            race = neighbourhood_race(self._device, dtype, windows, network.config.head_dim)
        else:
            dtype = network.decoder.conv_in.conv.weight.dtype
            race = codec_race(self._device, dtype, video_codec.activated_widths(network))
        with self._checking():
            return self._winner(race, _forced(), None)

    def require_lossy(self, weights: Weights) -> None:
        """Refuse a lossy kernel that was asked for and does not work here.

        Nothing takes its place, so that the keys of chunks follow from the options alone, in a plan as in a render.
        """
        config, precision = weights.component.skeleton.config, weights.precision
        heads, head_width = config.num_attention_heads, config.attention_head_dim
        if precision is NVFP4:
            race = lossy_races.nvfp4_race(self._device, sorted(weights.product_shapes), heads * head_width)
            self._require(
                race, "precision", "Use " + setting("precision", "int8") + ", which also reads an NVFP4 file."
            )
        if attention_race := lossy_races.ATTENTION_RACES.get(self._options.attention):
            race = attention_race(self._device, heads, head_width, precision.dtype)
            self._require(race, "attention", "Use " + setting("attention", "exact") + ".")

    def check(self, weights: Weights) -> None:
        """Refuse weights whose plain layers are wrong on the device."""
        precision, shapes = weights.precision.spared or weights.precision, sorted(weights.product_shapes)
        case = weights.component.name, precision.name

        def check() -> float:
            products.check_products(precision, shapes, self._device)
            return 0.0  # It raises for any error that is too large.

        if case not in self._checked:
            with self._checking():
                checked_once(self._device, ("plain layers", precision.name, shapes), 0.0, check)
            self._checked.add(case)

    def kernels(self, choice: KernelChoice) -> Kernels:
        return Kernels(choice.layers or "plain", choice.norms or "plain", choice.attention, self._options.attention)

    def block_function(self, choice: KernelChoice, recurring_shape: bool) -> BlockFunction:
        """Unless the user asked for it, only the shape that most chunks have is compiled."""
        if not (choice.compile and (recurring_shape or self._options.compile)):
            return run_block
        self._compiled = self._compiled or CompiledBlock()
        return self._compiled

    def close(self) -> None:
        if self._compiled:
            self._compiled.close()

    def _winner(self, race: Race, forced: str | None, recorded: str | None) -> str:
        """The plain kernel is the last resort on a card, and the fastest elsewhere."""
        if len(race.candidates) == 1 or (forced and forced not in race.candidates):
            return "plain"
        wanted = forced or recorded
        if wanted and wanted in race.candidates and self._passes(race, wanted):
            return wanted
        if not self._device.is_cuda:
            return "plain"
        passed = [Entry(name) for name in race.candidates if self._passes(race, name)]
        return next(iter(race.ranked(passed)), "plain")

    def _passes(self, race: Race, name: str) -> bool:
        case = race.case(name)
        if case not in self._entries:
            self._entries[case] = race.check(name)
            if self._entries[case].problem:
                race.pass_over(self._entries[case])
        return not self._entries[case].problem

    def _require(self, race: Race, option: str, remedy: str) -> None:
        (name,) = race.candidates
        if race.case(name) not in self._entries:
            with self._checking():
                self._entries[race.case(name)] = race.check(name)
        if problem := self._entries[race.case(name)].problem:
            raise InputError(f"The {name} {race.kind} kernel {problem}. " + remedy, option)

    def _compiling_saves(self, precision: Precision, layers: str, norms: str, operations: float) -> float:
        """Seconds: the bytes that it keeps from moving, at the rate that this card moves them."""
        saved = 0 if layers == "triton" else _SAVED_ON_NORMS.get(norms, 0)  # Our layers take in the norms.
        if layers == "plain":
            saved += _SAVED_ON_PLAIN_LAYERS.get(precision.name, 0)
        if not (saved and races.has_triton(self._device)):
            return 0

        def measure() -> dict[str, float]:
            x = torch.ones(128 * MIB // 4, device=self._device.torch)  # larger than any card's cache
            return {"rate": 2 * x.nbytes / products.kernel_seconds(x.neg_, self._device)}

        return operations / _STEP_OPERATIONS * saved / measured_once(self._device, "memory", ["rate"], measure)["rate"]

    @contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            with self._device.current(), torch.no_grad():
                yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise NotEnoughMemoryError(
                f"{self._device.name} has no room for even one layer. Close other programs that use it."
            ) from error


def _forced() -> str | None:
    name = os.environ.get(_FORCING_VARIABLE) or None
    if name not in (None, *_NAMES):
        raise InputError(f"{_FORCING_VARIABLE} must be one of {', '.join(_NAMES)}, not {quote(name)}.")
    return name
