"""The block under PyTorch's compiler, which fuses the passes between its products."""

from collections.abc import Callable
from dataclasses import replace
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from ltxchain.base.errors import warn
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.branched import Branched, base_of
from ltxchain.kernels.kernel_set import Kernels
from ltxchain.memory.device import is_out_of_memory
from ltxchain.model.block import Conditioning, run_block
from ltxchain.tuning.products import worst

P = ParamSpec("P")
T = TypeVar("T")

_COMPILED_SHAPES = 256
_TOLERANCE = 0.15  # fp8 activations that are rounded elsewhere differ by a few percent; a wrong kernel by about 100


def compile_repeatably(function: Callable[P, T]) -> Callable[P, T]:
    """Left to itself, Inductor picks some reductions by timing them, so that two runs could round differently."""
    compiled = torch.compile(function, dynamic=False, fullgraph=True)

    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with (
            torch._dynamo.config.patch(recompile_limit=_COMPILED_SHAPES),
            torch._inductor.config.patch(deterministic=True),
        ):
            return compiled(*args, **kwargs)

    return run


class CompiledBlock:
    """`run_block`, compiled once a shape. Weights are inputs, so one graph serves every block, streamed or not.

    Its first result at each shape is checked against the uncompiled block's.
    """

    def __init__(self) -> None:
        self._compiled = compile_repeatably(run_block)
        self._checked: set[object] = set()
        self._failed = False

    def __call__(
        self,
        block: Network,
        video: Tensor,
        audio: Tensor,
        v: Conditioning,
        a: Conditioning,
        portion_frames: int | None,
        kernels: Kernels,
    ) -> tuple[Tensor, Tensor]:
        arguments = block, video, audio, v, a, portion_frames, kernels
        if self._failed:
            return run_block(*arguments)
        branches = [(path, layer.down.shape) for path, layer in block.named_modules() if isinstance(layer, Branched)]
        layers = type(base_of(block.attn1.to_q)), *branches
        case = video.shape, audio.shape, portion_frames, v.perturbed, v.isolated, layers, kernels
        # On the host, so that the check needs no more of the device than a block does.
        expected = None if case in self._checked else [_sample(x) for x in run_block(*arguments)]
        try:
            # The compiler fuses the plain norms with their neighbours.
            results = self._compiled(*arguments[:-1], replace(kernels, norms="plain"))
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
            inner = getattr(error, "inner_exception", error)
            if is_out_of_memory(inner):
                raise torch.OutOfMemoryError(str(error)) from error
            cause = f"{type(inner).__name__}: {inner}".splitlines()[0]
            self._give_up(f"compiling failed: {cause}. It needs a C++ compiler and, on a GPU, Triton.")
            return run_block(*arguments)
        if expected is not None:
            pairs = zip(map(_sample, results), expected, strict=True)
            difference = worst(float((got - plain).norm() / plain.norm()) for got, plain in pairs)
            if not difference <= _TOLERANCE:
                self._give_up(f"the compiled block's result is off by {difference:.0%}. Update PyTorch.")
                del results
                return run_block(*arguments)
            self._checked.add(case)
        return results

    def close(self) -> None:
        torch._C._dynamo.eval_frame.reset_code(run_block.__code__)

    def _give_up(self, reason: str) -> None:
        self._failed = True
        warn(f"The transformer runs uncompiled, and slower, because {reason}")


def _sample(tokens: Tensor) -> Tensor:
    """Every 17th token: a stride that no tile shares."""
    return tokens.flatten(0, -2)[::17].cpu().float()
