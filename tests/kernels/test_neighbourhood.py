"""The diffusion decoder's attention, against its definition one query at a time."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ltxchain.base.errors import LtxchainWarning
from ltxchain.checkpoint import configs, modules
from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.kernels import library, neighbourhood
from ltxchain.memory.device import Device
from ltxchain.options import Options
from ltxchain.tuning.kernel_choice import KernelChooser
from tests.support import second_device


def by_definition(queries, keys, values, window):
    mixed, (rows, columns) = torch.empty_like(queries), queries.shape[:2]
    for row in range(rows):
        for column in range(columns):
            top = max(0, min(row - window[0] // 2, rows - window[0]))
            left = max(0, min(column - window[1] // 2, columns - window[1]))
            k, v = (x[:, top : top + window[0], left : left + window[1]].flatten(0, 2) for x in (keys, values))
            scores = torch.einsum("hd,nhd->nh", queries[row, column], k) / k.shape[-1] ** 0.5
            mixed[row, column] = torch.einsum("nh,nhd->hd", scores.softmax(0), v)
    return mixed


@settings(max_examples=12)
@given(st.integers(1, 28), st.integers(1, 28), st.tuples(*[st.sampled_from([1, 3, 7, 11])] * 3))
@example(26, 45, (3, 11, 7))  # several tiles down, and several copies across
def test_the_plain_kernel_follows_the_definition(rows, columns, window):
    frames = torch.randn(1 + 2 * window[0], rows, columns, 2, 8, generator=torch.Generator().manual_seed(0))
    inputs = frames[0], *frames[1:].chunk(2)
    expected = by_definition(*inputs, window[1:])
    torch.testing.assert_close(neighbourhood.named("plain", window[1:])(*inputs), expected)


@pytest.mark.parametrize("side", [64, 256])
def test_its_memory_is_linear_in_the_tokens(side):
    ledger = second_device.new_ledger(weightless=True)
    frames = torch.empty(23, side, side, 4, 64, device=second_device.DEVICE)
    neighbourhood.named("plain", (11, 11))(frames[0], *frames[1:].chunk(2))
    assert ledger.peak - frames.nbytes < 10 * frames[0].nbytes


@pytest.mark.slow
def test_the_librarys_kernel_is_used_only_where_it_passes_its_check(monkeypatch):
    pytest.importorskip("comfy_kitchen")
    monkeypatch.setenv("LTXCHAIN_KERNELS", "library")
    config = configs.diffusion_decoder(LTX_2_5.config) | {"stage_depths": [1] * 5}
    network = modules.build_skeleton("diffusion_decoder", config).float()
    assert KernelChooser(Device("cpu"), Options()).for_decoder(network) == "library"

    right = library.window_attention
    monkeypatch.setattr(library, "window_attention", lambda q, k, v, window: right(q, k, v, (window[0], window[1] - 2)))
    with pytest.warns(LtxchainWarning, match="library decoder attention kernel gives wrong results"):
        assert KernelChooser(Device("cpu"), Options()).for_decoder(network) == "plain"
