"""How the transformer's blocks run: which attention kernel, and whether compiled."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from warnings import catch_warnings

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ltxchain.checkpoint import cache
from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import LtxchainError, warn
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.memory.products import fenced_seconds
from ltxchain.model.block import Conditioning, run_block

_BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
_ATTENTION_TOLERANCE = 0.03  # bf16 alone loses about 0.3%
_CHECKED_QUERIES = 64
_COMPILED_SHAPES = 256


def attention_kernels(device: Device, heads: int, head_width: int, dtype: torch.dtype) -> list[str]:
    """The kernels that give the right answer here, fastest first. Only CUDA has a choice."""
    tokens = 4096 if device.is_cuda else 128
    inputs = torch.randn(3, 1, tokens, heads, head_width, generator=torch.Generator().manual_seed(0)).to(dtype)
    q, k, v = inputs.float().transpose(2, 3)
    expected = torch.softmax(q[:, :, :_CHECKED_QUERIES] @ k.mT / head_width**0.5, dim=-1) @ v
    (q, k, v), seconds = inputs.to(device.torch).transpose(2, 3), {}
    for name in _BACKENDS if device.is_cuda else ["default"]:
        with using_attention([name]), catch_warnings(action="ignore"):
            try:
                got = scaled_dot_product_attention(q, k, v)[:, :, :_CHECKED_QUERIES].float().cpu()
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:  # not built for this card, dtype or width
                continue
            if (got - expected).norm() / expected.norm() <= _ATTENTION_TOLERANCE:
                seconds[name] = fenced_seconds(lambda: scaled_dot_product_attention(q, k, v), device)
            else:
                warn(f"The {name} attention kernel gives wrong results on {device.name}, so it is not used.")
    if not seconds and device.lacks_bf16 and dtype == torch.bfloat16:
        raise LtxchainError(
            f"{device.name} has no attention kernel for bf16, which the quantised precisions use too. They need "
            "compute capability 8.0 (RTX 30 series) or later. Use such a card, or precision fp32."
        )
    if not seconds:
        raise LtxchainError(f"No attention kernel works on {device.name}. Update PyTorch and the driver.")
    return _ranked(seconds, content_hash(device.name, torch.__version__, heads, head_width, dtype, list(seconds)))


def _ranked(seconds: dict[str, float], key: str) -> list[str]:
    """By the times first measured on this card: a close race must not give other frames from run to run."""
    if len(seconds) == 1:
        return list(seconds)
    times = {name: torch.tensor([time]) for name, time in seconds.items()}
    try:
        kept = cache.tensors(f"attention-{key}", times, times.items())
    except LtxchainError:
        warn(
            f"The choice of attention kernel cannot be kept in {cache.folder()}, so another run may round differently. "
            "Set LTXCHAIN_CACHE to a folder that can be written."
        )
        return sorted(seconds, key=seconds.__getitem__)
    return sorted(kept, key=lambda name: float(kept[name].read()))


def using_attention(names: Sequence[str]) -> AbstractContextManager[object]:
    """Use the first of these kernels that takes each call's shapes."""
    backends = [_BACKENDS[name] for name in names if name in _BACKENDS]
    return sdpa_kernel(backends, set_priority=True) if backends else nullcontext()


class CompiledBlock:
    """`run_block`, compiled once a shape. Weights are inputs, so one graph serves every block, streamed or not."""

    def __init__(self) -> None:
        self._compiled = torch.compile(run_block, dynamic=False, fullgraph=True)
        self._failed = False

    def __call__(
        self, block: Network, video: Tensor, audio: Tensor, v: Conditioning, a: Conditioning, piece_frames: int | None
    ) -> tuple[Tensor, Tensor]:
        if not self._failed:
            try:
                with torch._dynamo.config.patch(recompile_limit=_COMPILED_SHAPES):
                    return self._compiled(block, video, audio, v, a, piece_frames)
            except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
                if is_out_of_memory(getattr(error, "inner_exception", error)):
                    raise torch.OutOfMemoryError(str(error)) from error
                self._failed = True
                warn(
                    f"The transformer runs uncompiled, and slower, because compiling failed: "
                    f"{str(error).strip().splitlines()[0]}. It needs a C++ compiler and, on a GPU, Triton."
                )
        return run_block(block, video, audio, v, a, piece_frames)

    def close(self) -> None:
        torch._C._dynamo.eval_frame.reset_code(run_block.__code__)
