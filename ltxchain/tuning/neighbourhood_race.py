"""The race between the kernels of the diffusion decoder's attention."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ltxchain.kernels.neighbourhood import named, within
from ltxchain.memory.device import Device
from ltxchain.tuning import products
from ltxchain.tuning.race import Race
from ltxchain.tuning.races import load_library

_TOLERANCE = 0.03  # bf16 alone loses about 0.3%
_CHECKED_FRAME = 19, 27, 2  # rows, columns and heads: both borders, a middle, and sides that no tile divides
_TIMED_FRAME = 136, 240, 4  # the last stage's at 960x544


def neighbourhood_race(device: Device, dtype: torch.dtype, windows: Iterable[tuple[int, ...]], head_width: int) -> Race:
    """Checked at each of `windows`, in frames, rows and columns, and timed at the largest, which does most work."""
    windows = sorted(set(windows))

    def inputs(frame: tuple[int, ...], window: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
        frames = products.random_tokens(device, dtype, 1 + 2 * window[0], *frame, head_width)
        keys, values = frames[1:].chunk(2)
        return frames[0], keys, values

    def error(name: str) -> float:
        errors = []
        for window in windows:
            given = inputs(_CHECKED_FRAME, window)
            queries, keys, values = (x.cpu().float() for x in given)
            expected = _against_all_keys(queries, keys, values, window)
            errors.append(products.relative_error(named(name, (window[1], window[2]))(*given), expected))
        return products.worst(errors)

    def seconds(name: str) -> float:
        window = windows[-1]
        attend = named(name, (window[1], window[2]))
        return products.kernel_seconds(partial(attend, *inputs(_TIMED_FRAME, window)), device)

    def load(name: str) -> None:
        if name == "library":
            load_library(device, "window_attention")

    # On a card the library's kernel takes only 16-bit values.
    names = ["library", "plain"] if dtype == torch.bfloat16 or not device.is_cuda else ["plain"]
    return Race(
        "decoder attention", device, names, (*windows, head_width, dtype), _TOLERANCE, error, seconds, load=load
    )


def _against_all_keys(queries: Tensor, keys: Tensor, values: Tensor, window: tuple[int, ...]) -> Tensor:
    """With one mask over the whole frames."""
    by_row, by_column = (
        torch.tensor([[key in within(query, side, length) for key in range(length)] for query in range(length)])
        for side, length in zip(window[1:], queries.shape[:2], strict=True)
    )
    visible = (by_row[:, None, :, None] & by_column[:, None]).flatten(2).flatten(0, 1).repeat(1, len(keys))
    q, k, v = (x.flatten(0, -3).transpose(0, 1) for x in (queries, keys, values))
    return scaled_dot_product_attention(q, k, v, visible).transpose(0, 1).reshape(queries.shape)
