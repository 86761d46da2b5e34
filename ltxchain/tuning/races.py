"""The races that settle how a block runs: its attention, its Linear layers, and the norms between them."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.util import find_spec
from warnings import catch_warnings

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import scaled_dot_product_attention

from ltxchain.base.errors import LtxchainError
from ltxchain.kernels import library
from ltxchain.kernels.kernel_set import EXACT_ATTENTION, Kernels
from ltxchain.kernels.precision import FP8, FP32, INT8, Precision
from ltxchain.kernels.quantised import Fp8Linear
from ltxchain.memory.device import Device
from ltxchain.model.attention import EPS, Rotation, rotated_norm
from ltxchain.model.block import gated_sum, modulated_norm
from ltxchain.tuning import fused_checks, products
from ltxchain.tuning.compiled import compile_repeatably
from ltxchain.tuning.race import Race, UnavailableError

_ATTENTION_TOLERANCE = 0.03  # bf16 alone loses about 0.3%
_NORM_TOLERANCE = 0.02
_CHECKED_QUERIES = 32  # at each end
_LAYERS_IN_A_BRANCH = 4


def has_triton(device: Device) -> bool:
    """PyTorch brings it on Linux. Our kernels and the compiler both need it."""
    return device.is_cuda and find_spec("triton") is not None


def load_library(device: Device, operator: str = "int8_linear") -> None:
    """On a card only its own CUDA code will do. Its other backends are slower, or tune themselves at every start."""
    library.load()
    if device.is_cuda and library.backend(device.torch, operator) != "cuda":
        raise UnavailableError("needs comfy-kitchen's CUDA code, and so a PyTorch for CUDA 13 and NVIDIA driver 580")


def timed_tokens(device: Device) -> int:
    return 8192 if device.is_cuda else 512


def attention_race(device: Device, heads: int, head_width: int, dtype: torch.dtype) -> Race:
    """Among PyTorch's exact kernels. Only CUDA has a choice. The race also checks and times "int8", if asked."""
    tokens = 4096 if device.is_cuda else 128
    ragged = tokens // 4 + 6
    # (queries, keys, head width): a whole number of tiles; counts that no tile divides; and the sound's narrow heads.
    cases = (tokens, tokens, head_width), (ragged + 32, ragged, head_width), (126, ragged, head_width // 2)

    @cache
    def case(queries: int, keys: int, width: int) -> tuple[list[Tensor], Tensor, Tensor]:
        generator = torch.Generator().manual_seed(0)
        # Two heads of values of their own, repeated, since the host would take seconds to draw them all.
        inputs = [torch.randn(1, count, 2, width, generator=generator).to(dtype) for count in (queries, keys, keys)]
        q, k, v = (x.float().transpose(1, 2) for x in inputs)
        checked = torch.arange(-_CHECKED_QUERIES, _CHECKED_QUERIES)
        expected = torch.softmax(q[:, :, checked] @ k.mT / width**0.5, dim=-1) @ v
        return inputs, checked, expected[:, torch.arange(heads) % 2]

    def call(name: str, inputs: list[Tensor]) -> Callable[[], Tensor]:
        q, k, v = (x.to(device.torch).repeat(1, 1, heads, 1)[:, :, :heads].contiguous().transpose(1, 2) for x in inputs)
        mix = library.int8_attention if name == "int8" else scaled_dot_product_attention
        return partial(mix, q, k, v)

    def error(name: str) -> float:
        errors = []
        for sizes in cases[:2] if name == "int8" else cases:
            inputs, checked, expected = case(*sizes)
            with Kernels(exact=(name,)).exact_attention(), catch_warnings(action="ignore"):
                errors.append(products.relative_error(call(name, inputs)()[:, :, checked], expected))
        return products.worst(errors)

    def seconds(name: str) -> float:
        with Kernels(exact=(name,)).exact_attention():
            return products.kernel_seconds(call(name, case(*cases[0])[0]), device)

    candidates = list(EXACT_ATTENTION) if device.is_cuda else ["default"]
    sizes, operations = (heads, head_width, dtype), 4 * tokens**2 * heads * head_width
    return Race("attention", device, candidates, sizes, _ATTENTION_TOLERANCE, error, seconds, operations)


def attention_kernels(device: Device, heads: int, head_width: int, dtype: torch.dtype) -> list[str]:
    """The exact kernels that give the right answer here, fastest first."""
    race = attention_race(device, heads, head_width, dtype)
    entries = [race.check(name) for name in race.candidates]
    for entry in entries:
        if entry.is_wrong:  # the others are just not built for this card, dtype or width
            race.pass_over(entry)
    if ranked := race.ranked(entries):
        return ranked
    if device.bf16_problem and dtype == torch.bfloat16:
        raise LtxchainError(device.bf16_problem)
    raise LtxchainError(f"No attention kernel works on {device.name}. Update PyTorch and the driver.")


def layer_race(
    device: Device, precision: Precision, shapes: Iterable[tuple[int, int]], heads: int, width: int, compiled: bool
) -> Race:
    """Checked at each (in, out) of `shapes`, and timed on square layers of that `width`, with the work around them.

    The "compiled" candidate is the plain layer inside a compiled block. It takes part only if that is wanted anyway.
    """
    eight_bits = precision is INT8 or (precision is FP8 and Fp8Linear.multiplies_on(device.torch))
    candidates = {
        "library": precision is INT8 and (device.is_cuda or device.is_cpu),
        "triton": eight_bits and has_triton(device),
        "compiled": eight_bits and has_triton(device) and compiled,
        "plain": True,
    }
    tokens, checked = timed_tokens(device), sorted(shapes)
    operations = 2 * tokens * width**2

    def compiled_layer(layer: nn.Module) -> Callable[[Tensor], Tensor]:
        return partial(compile_repeatably(_run_layer), layer)

    def error(name: str) -> float:
        if name == "compiled":  # each shape takes seconds, and the compiled block checks itself
            return products.product_error(precision, width, width, device, compiled_layer)
        kernels = Kernels(layers=name)
        errors = [products.product_error(precision, *shape, device, kernels=kernels) for shape in checked]
        if name == "triton":
            errors.append(fused_checks.fused_error(kernels, precision, checked, heads, device))
        return products.worst(errors)

    def seconds(name: str) -> float:
        if name == "compiled":
            return operations / products.matrix_rate(precision, device, tokens, width, compiled_layer)
        return fused_checks.branch_seconds(Kernels(layers=name), precision, device, tokens, width) / _LAYERS_IN_A_BRANCH

    names = [name for name, runs in candidates.items() if runs]
    kind, sizes, tolerance = f"{precision.name} layer", (heads, width), products.tolerance(precision)
    return Race(kind, device, names, sizes, tolerance, error, seconds, operations, checked, partial(_load, device))


def norm_race(device: Device, precision: Precision, heads: int, head_width: int, with_library: bool) -> Race:
    """The library is imported only for int8, so it takes part only where its layer has passed."""
    candidates = {
        "library": with_library,
        "triton": has_triton(device) and precision is not FP32 and not device.lacks_bf16,
        "plain": True,
    }

    def inputs(tokens: int, head_width: int) -> list[Tensor]:
        width = heads * head_width
        x, change = products.random_tokens(device, precision.dtype, 2, 2, 4, tokens // 8, width)
        tables = products.random_tokens(device, precision.dtype, 2, 4, 1, 3, width).unbind(-2)
        angles = change[:1, :, :, : width // 2].unflatten(-1, (heads, -1))
        return [x, change, *tables, angles.cos(), angles.sin()]

    def run(
        name: str, x: Tensor, change: Tensor, shift: Tensor, scale: Tensor, gate: Tensor, cos: Tensor, sin: Tensor
    ) -> Tensor:
        kernels = Kernels(norms=name)
        turned = rotated_norm(kernels, modulated_norm(kernels, x, shift, scale), change[0, 0, 0], Rotation(cos, sin))
        return gated_sum(kernels, x, turned, gate)

    def error(name: str) -> float:
        errors = []
        for width in head_width, head_width // 2:
            given = inputs(56, width)
            expected = _norms_in_float32(*(x.cpu().float() for x in given))
            errors.append(products.relative_error(run(name, *given), expected))
        return products.worst(errors)

    def seconds(name: str) -> float:
        return products.kernel_seconds(partial(run, name, *inputs(timed_tokens(device) // 2, head_width)), device)

    names = [name for name, runs in candidates.items() if runs]
    return Race("norm", device, names, (heads, head_width, precision.dtype), _NORM_TOLERANCE, error, seconds)


def _norms_in_float32(
    x: Tensor, change: Tensor, shift: Tensor, scale: Tensor, gate: Tensor, cos: Tensor, sin: Tensor
) -> Tensor:
    modulated = functional.rms_norm(x, x.shape[-1:], eps=EPS) * (1 + scale) + shift
    normed = functional.rms_norm(modulated, x.shape[-1:], change[0, 0, 0], EPS)
    first, second = normed.unflatten(-1, (-1, 2, cos.shape[-1])).unbind(-2)
    return x + gate * torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).flatten(-2)


def _run_layer(layer: nn.Module, x: Tensor) -> Tensor:
    return layer(x)  # type: ignore[no-any-return]


def _load(device: Device, name: str) -> None:
    if name == "library":
        load_library(device)
