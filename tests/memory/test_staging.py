"""Staging pairs and block streams, on the second device."""

from collections import Counter
from contextlib import contextmanager
from itertools import pairwise

import pytest
import torch
from torch import nn

from ltxchain.base.errors import LtxchainWarning
from ltxchain.memory.device import CudaCopyLane, Device
from ltxchain.memory.staging import HostMemory, Staged, StagingPair, find_slots
from ltxchain.memory.streaming import Block, BlockStream, streaming_order
from tests.support import second_device

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def ledger():
    return second_device.new_ledger()


@pytest.fixture
def device():
    return Device(second_device.NAME)


def stage(network):
    return Staged(StagingPair(slots[0][0][slots[0][1]], slots) for slots in find_slots(network).values())


def small_network():
    return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 8)).eval()


def devices_of(network):
    return {tensor.device.type for tensor in network.state_dict().values()}


def test_the_second_device_notices_weights_left_behind(ledger, device):
    with pytest.raises(RuntimeError, match="found one on cpu"):
        small_network()(torch.ones(2, 8).to(device.torch))


def test_the_second_device_is_not_the_accelerator():
    assert getattr(torch.accelerator.current_accelerator(), "type", None) != second_device.NAME


def test_a_second_onload_and_an_offload_move_nothing(ledger, device):
    network, x = small_network(), torch.randn(2, 8)
    expected, staged = network(x), stage(network)
    staged.onload(device)
    staged.onload(device)
    assert ledger.uploaded == device.uploaded_bytes == sum(t.nbytes for t in network.state_dict().values())
    torch.testing.assert_close(network(x.to(device.torch)).cpu(), expected)
    downloaded = ledger.downloaded
    staged.offload()
    assert (ledger.live, ledger.downloaded) == (0, downloaded)
    assert torch.equal(network(x), expected)


def test_onload_judges_every_pair(ledger, device):
    staged = stage(small_network())
    staged.onload(device)
    straggler, before = staged.pairs[-1], ledger.uploaded
    straggler.bind(straggler.host)
    assert not staged.is_on(device)
    staged.onload(device)
    assert staged.is_on(device)
    assert ledger.uploaded - before == straggler.host.nbytes


def test_tied_weights_move_once_and_stay_tied(ledger, device):
    network = nn.Sequential(nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False))
    network[1].weight = network[0].weight
    staged = stage(network)
    staged.onload(device)
    assert network[1].weight is network[0].weight
    assert (devices_of(network), ledger.uploaded) == ({second_device.NAME}, 8 * 8 * 4)
    staged.offload()
    assert network[1].weight is network[0].weight


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, KeyboardInterrupt])
def test_a_failure_at_any_copy_is_rolled_back(ledger, device, error):
    network = small_network()
    staged = stage(network)
    for count in range(len(staged.pairs)):
        ledger.before_copy = second_device.failing_at(count, error)
        with pytest.raises(error):
            staged.onload(device)
        assert (devices_of(network), ledger.live) == ({"cpu"}, 0)
    staged.onload(device)
    assert devices_of(network) == {second_device.NAME}


def test_after_one_refused_pin_the_rest_are_pageable_and_keep_their_strides(monkeypatch):
    asked, allocate = [], torch.empty_strided

    def pinning_two(*args, pin_memory=False, **kwargs):
        asked.append(pin_memory)
        if pin_memory and sum(asked) > 2:
            raise RuntimeError("CUDA error: out of memory")
        return allocate(*args, **kwargs)

    monkeypatch.setattr(torch, "empty_strided", pinning_two)
    memory, like = HostMemory(), torch.empty(2**10, 2**8, device="meta").T
    with pytest.warns(LtxchainWarning, match="more than 2.0 MiB") as caught:
        hosts = [memory.empty_like(like, pin=True) for _ in range(5)]
    assert (len(caught), sum(asked)) == (1, 3)
    assert {(host.shape, host.stride()) for host in hosts} == {(like.shape, like.stride())}


def stack(count):
    return [nn.Linear(32, 32) for _ in range(count)]


def board(layers, streamed, device):
    blocks = [Block(layer, stage(layer)) for layer in layers]
    for block in streaming_order(blocks)[streamed:]:
        block.weights.onload(device)
    return BlockStream(blocks, streamed, device)


def through(layers, x):
    for layer in layers:
        x = layer(x)
    return x


@pytest.mark.parametrize("streamed", range(6))
def test_a_stream_needs_two_slots_and_changes_nothing(ledger, device, streamed):
    layers, x = stack(5), torch.randn(3, 32)
    expected, stream = through(layers, x), board(layers, streamed, device)
    block_bytes, block_on_device = 33 * 32 * 4, 32 * 32 * 4 + 512
    results = [through(stream, x.to(device.torch)).cpu() for _ in range(3)]
    assert ledger.live == (5 - streamed + min(streamed, 2)) * block_on_device
    # One or two blocks never leave their slots.
    assert device.uploaded_bytes == (5 + (2 * streamed if streamed > 2 else 0)) * block_bytes
    stream.close()
    assert ledger.live == (5 - streamed) * block_on_device
    assert all(torch.equal(result, expected) for result in results)


@pytest.mark.parametrize("streamed", range(3, 49))
def test_streamed_blocks_are_spread_over_the_stack(streamed):
    chosen = sorted(streaming_order(range(48))[:streamed])
    gaps = [later - earlier for earlier, later in pairwise([-1, *chosen])]
    assert max(gaps) < 2 * 48 / streamed


def test_a_copy_is_queued_before_the_resident_blocks_that_hide_it(ledger, device):
    layers, block_bytes = stack(12), 33 * 32 * 4
    stream, chosen = board(layers, 4, device), streaming_order(range(12))[:4]
    resident = device.uploaded_bytes
    copied = [(device.uploaded_bytes - resident) // block_bytes for _ in stream]
    assert copied == [min(4, 1 + sum(earlier < n for earlier in chosen)) for n in range(12)]


def test_a_block_whose_copy_failed_is_never_taken_for_whole(ledger, device):
    layers, x = stack(3), torch.randn(3, 32)
    expected, x, stream = through(layers, x), x.to(device.torch), board(layers, 3, device)
    for count in range(6):
        ledger.before_copy = second_device.failing_at(count, RuntimeError)
        with pytest.raises(RuntimeError, match="injected"):
            through(stream, x)
        assert torch.equal(through(stream, x).cpu(), expected)


class ModelStream:
    """A CUDA stream as a vector clock: how much of each stream's work is sure to be done before its next."""

    def __init__(self):
        self.clock = Counter()
        self.drained = Counter()

    def launch(self):
        self.clock[self] += 1
        return self.clock.copy()

    def record_event(self):
        return self.clock.copy()

    def wait_event(self, event):
        self.clock |= event

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def synchronize(self):
        self.drained = self.clock.copy()


@pytest.mark.parametrize("streamed", [1, 2, 3, 4, 5])
def test_the_cuda_lane_orders_each_slot_and_leaves_copies_free_to_overlap(ledger, device, monkeypatch, streamed):
    compute, copy = ModelStream(), ModelStream()
    current = [compute]

    @contextmanager
    def on_stream(stream):
        current.append(stream)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: current[-1])
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: copy)
    monkeypatch.setattr(torch.cuda, "stream", on_stream)
    monkeypatch.setattr(device, "copy_lane", lambda: CudaCopyLane(device.torch))
    earlier_work = compute.launch()  # which may still be using the memory that the slots get
    stream = board(stack(5), streamed, device)
    last_use, reads, writes = {}, [earlier_work], []

    def use(tensor):
        slot, now = tensor.untyped_storage().data_ptr(), current[-1].launch()
        assert last_use.get(slot, earlier_work) <= now, "a race"
        last_use[slot] = now
        return now

    def write(_, target):
        writes.append(use(target))
        assert current[-1] is copy
        assert len(reads) == 1 or not reads[-1] <= writes[-1], "the copy waits for the block before it"

    ledger.before_copy = write
    for _ in range(3):
        reads.extend(use(layer.weight) for layer in stream)
    stream.close()
    assert len(reads) == 1 + 3 * 5
    assert writes[-1] <= copy.drained
