"""From a component's stored weights to those that a precision uses: decode, add LoRAs, then cast or quantise."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial

import torch
from torch import Tensor

from ltxchain.checkpoint.component import Component
from ltxchain.kernels.nvfp4 import Nvfp4Linear
from ltxchain.kernels.quantised import QuantisedLinear
from ltxchain.placement.slabs import Work, in_threads, slabs

# What a stored tensor is to become: a dtype, or the weight and the scales of a layer.
Target = torch.dtype | QuantisedLinear
_Reader = Callable[[int, int], Tensor]


def convert(
    component: Component, targets: dict[str, Target], device: torch.device
) -> Generator[tuple[str, Tensor], None, None]:
    """The results on the host, as slabs in the order of their rows. The arithmetic is done on `device`."""
    component.refuse_changed_files()
    with closing(in_threads(_conversions(component, targets, device))) as results:
        for result in results:
            yield from result.items()
    component.refuse_changed_files()


def filling(host: Tensor, component: Component, name: str, device: torch.device) -> list[Work[str | None]]:
    """The work that fills `host` with a tensor's true values."""
    read = component.row_reader(name, device)

    def fill(start: int, stop: int) -> None:
        torch.atleast_1d(host)[start:stop].copy_(read(start, stop).to(host.dtype))

    return [Work(partial(fill, start, stop), slabs=1) for start, stop in slabs(host.shape, device)]


def _conversions(
    component: Component, targets: dict[str, Target], device: torch.device
) -> Iterator[Work[dict[str, Tensor]]]:
    for name, target in targets.items():
        read = component.row_reader(name, device)
        spans = slabs(component.tensors[name].shape, device)
        if isinstance(target, Nvfp4Linear):
            yield Work(partial(_in_nvfp4, name, read, target), slabs=2 + len(spans) // 16)
        elif isinstance(target, QuantisedLinear) and target.weight_scale.dim() == 0:
            # It also holds its whole result, at a byte a value.
            yield Work(partial(_with_one_scale, name, read, spans, target), slabs=1 + len(spans) // 16)
        else:
            yield from (Work(partial(_slab, name, read, *span, target), slabs=1) for span in spans)


def _slab(name: str, read: _Reader, start: int, stop: int, target: Target) -> dict[str, Tensor]:
    rows = read(start, stop)
    if not isinstance(target, QuantisedLinear):
        return {name: rows.to(target).cpu()}
    values, scales = target.quantise(rows)
    return {name: values.cpu(), f"{name}_scale": scales.cpu()}


def _in_nvfp4(name: str, read: _Reader, layer: Nvfp4Linear) -> dict[str, Tensor]:
    return {name.removesuffix("weight") + key: tensor for key, tensor in layer.quantise_whole(read).items()}


def _with_one_scale(
    name: str, read: _Reader, spans: list[tuple[int, int]], layer: QuantisedLinear
) -> dict[str, Tensor]:
    """That scale depends on the largest value of all. The rows are read twice, so as never to hold them in float32."""
    values = torch.empty_like(layer.weight, device="cpu")
    largest = torch.stack([read(*span).abs_().amax() for span in spans]).amax()
    for start, stop in spans:
        # One more row, of the largest value, gives every slab the same scale.
        rows, scale = layer.quantise(torch.cat([read(start, stop), largest.expand(1, layer.in_features)]))
        values[start:stop] = rows[:-1].cpu()
    return {name: values, f"{name}_scale": scale.cpu()}
