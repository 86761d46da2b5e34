"""Counts the kernels that some work launches, and the bytes that they move. The work can be on `meta` tensors."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, Self
from unittest.mock import patch

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_PRODUCTS = "mm", "addmm", "bmm", "_int_mm", "_scaled_mm"
# Arguments of our Triton kernels. What is folded into a quantiser or a product counts as far as it adds to these.
_OF_QUANTISING = {"_quantise": ("x", "values", "scales")}
_OF_PRODUCTS = {"_product": ("values", "scales", "weight", "weight_scale", "bias", "out")}
_READ_AND_WRITTEN = {"_rotated_norm": ("x",), "_gated_sum": ("change",)}


class Traffic(TorchDispatchMode):
    """Counts what each operator reads and writes, but for the matrix products and attention.

    Triton kernels are counted, and not run. What they move only to quantise is counted apart.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nbytes: Counter[str] = Counter()
        self.quantising_bytes = 0
        self.launches = 0  # of every kind
        self._patches = ExitStack()

    def __enter__(self) -> Self:
        if find_spec("triton"):
            self._patches.enter_context(triton_stubbed(self._count_triton))
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *failure: Any) -> None:
        super().__exit__(*failure)  # type: ignore[no-untyped-call]
        self._patches.close()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        name = op.overloadpacket.__name__
        if op.is_view or name == "_unsafe_view" or name.startswith(("empty", "new_empty")):
            return result
        self.launches += 1
        if not (name in _PRODUCTS or "scaled_dot_product" in name):
            read = args, {key: value for key, value in (kwargs or {}).items() if key != "out"}
            self.nbytes[name] += sum(_touched(x) for x in tree_leaves((read, result)) if isinstance(x, Tensor))
        return result

    def _count_triton(self, kernel: str, arguments: dict[str, Any]) -> None:
        self.launches += 1
        for name, x in arguments.items():
            if not isinstance(x, Tensor) or name in _OF_PRODUCTS.get(kernel, ()):
                continue
            if name in _OF_QUANTISING.get(kernel, ()):
                self.quantising_bytes += _touched(x)
            else:
                self.nbytes[kernel] += _touched(x) * (2 if name in _READ_AND_WRITTEN.get(kernel, ()) else 1)


@contextmanager
def triton_stubbed(launched: Callable[[str, dict[str, Any]], None] = lambda *_: None) -> Iterator[None]:
    """No Triton kernel runs, so their results hold no values. `launched` is told each one's name and arguments."""

    def run(kernel: Any, *arguments: Any, **named: Any) -> None:
        launched(kernel.__name__, dict(zip(kernel.arg_names, arguments, strict=False)) | named)

    with (
        patch("triton.runtime.jit.JITFunction.run", run),
        patch("ltxchain.kernels.triton_layers._has_large_tiles", return_value=False),
    ):
        yield


def _touched(tensor: Tensor) -> int:
    """Bytes, counting a broadcast axis once."""
    count = 1
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= size if stride else 1
    return count * tensor.element_size()
