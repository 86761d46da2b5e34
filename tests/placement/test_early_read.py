"""Reading the transformer while Gemma runs, and mapped weights before they are used."""

import threading
from concurrent.futures import wait
from contextlib import closing
from dataclasses import replace

import pytest

import ltxchain
from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.base.progress import SILENT
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.memory import read_ahead
from ltxchain.memory.device import Device
from ltxchain.memory.staging import HostMemory
from ltxchain.model import text
from ltxchain.placement.needs import PROMPT_ONLY
from ltxchain.placement.parts import PARTS
from ltxchain.placement.weights import Weights
from tests.support import second_device
from tests.support.outputs import RED, same

pytestmark = pytest.mark.usefixtures("two_steps")


@pytest.fixture(autouse=True)
def _own_cache_and_no_thread_left(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))
    yield
    assert not [thread.name for thread in threading.enumerate() if thread.name.startswith("ltxchain-")]


def host_and_plan(**options):
    placement = ltxchain.load("demo", device="cpu", **options)._model.placement
    return placement.host, placement.plan_for(PROMPT_ONLY)


def let_it_finish(host):
    wait([read for *_, read in host._early._reads.values()])


def read_early(host, plan, spare=0):
    with host.reading_transformer(plan, (), plan.ram_bytes + spare):
        let_it_finish(host)
    return sorted(number for _, number in host.loaded)


def load_the_rest(host, plan):
    host.load(host.missing("transformer", plan), plan, (), SILENT)


@pytest.mark.slow
def test_the_transformer_is_read_while_gemma_runs_and_gives_the_same_film(tmp_path, monkeypatch):
    def render(name, **more):
        with ltxchain.load("demo", device="cpu") as pipe:
            hosts.append(pipe._model.placement.host)
            return pipe.txt2vid(RED, tmp_path / name, size="64x64", frames=9, **more)

    def slow_gemma(*arguments):
        let_it_finish(hosts[-1])
        return hidden_states(*arguments)

    hosts, hidden_states = [], text.hidden_states
    monkeypatch.setattr(text, "hidden_states", slow_gemma)
    loading = []
    stage = Weights.stage
    monkeypatch.setattr(
        Weights, "stage", lambda self, *given: loading.append(self.component.name) or stage(self, *given)
    )
    early = render("early.mkv", progress=False)
    assert "gemma" in loading and "transformer" not in loading
    monkeypatch.setattr(Weights, "can_read", lambda *_: False)
    assert same(early, render("late.mkv", progress=False)) and "transformer" in loading


def test_nothing_is_converted_early_and_what_was_converted_is_read():
    host, plan = host_and_plan(precision="int8")
    assert read_early(host, plan) == []
    load_the_rest(host, plan)
    assert read_early(*host_and_plan(precision="int8")) == list(range(len(plan.tiers["transformer"])))


def test_mapped_units_are_read_early_only_as_far_as_the_ram_has_room():
    host, plan = host_and_plan(precision="bf16")
    units = host.units("transformer", plan.precisions)
    host.weights("transformer", plan.precisions).prepare(lambda _: None)
    plan = replace(plan, tiers=plan.tiers | {"transformer": ["pageable", "pageable", *["mapped"] * (len(units) - 2)]})
    assert read_early(host, plan) == [0, 1]
    assert read_early(host, plan, spare=units[-1].nbytes) == [0, 1, len(units) - 1]


def test_an_interruption_waits_for_one_unit_and_keeps_it(monkeypatch):
    host, plan = host_and_plan()
    began, read = threading.Event(), Weights.read

    def until_the_others_are_cancelled(*given):
        added.wait()
        began.set()
        while not others[-1].cancelled():
            threading.Event().wait(0.001)
        return read(*given)

    added, others = threading.Event(), []
    monkeypatch.setattr(Weights, "read", until_the_others_are_cancelled)
    with pytest.raises(KeyboardInterrupt), host.reading_transformer(plan, (), plan.ram_bytes):
        others += [future for *_, future in host._early._reads.values()]
        added.set()
        began.wait()
        raise KeyboardInterrupt
    assert len(host.loaded) == 1


def test_an_error_in_the_background_is_raised_where_the_weights_are_loaded(monkeypatch):
    def fail(stored, _):
        raise stored.file.refusal("can no longer be read")

    host, plan = host_and_plan()
    monkeypatch.setattr(Stored, "read_into", fail)
    assert read_early(host, plan) == []
    with pytest.raises(InputError, match="can no longer be read"):
        load_the_rest(host, plan)


def test_a_damaged_unit_is_left_to_be_mended(tmp_path):
    load_the_rest(*host_and_plan(precision="int8"))
    (path,) = (tmp_path / "cache").glob("*.safetensors")
    sound = path.read_bytes()
    path.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    host, plan = host_and_plan(precision="int8")
    assert len(read_early(host, plan)) == len(plan.tiers["transformer"]) - 1
    with pytest.warns(LtxchainWarning, match="damaged"):
        load_the_rest(host, plan)
    assert path.read_bytes() == sound


def test_reads_run_ahead_of_their_steps_and_no_further_than_the_limit(monkeypatch):
    monkeypatch.setattr(read_ahead, "_MOST_AHEAD_BYTES", 3 * read_ahead.READ_BYTES)
    done = [threading.Event() for _ in range(20)]
    with closing(read_ahead.reading_ahead([[done[n].set, done[n + 1].set] for n in range(0, 20, 2)])) as steps:
        next(steps)
        next(steps)
        assert all(event.wait(60) for event in done[:7])
    assert not any(event.is_set() for event in done[7:])


def test_a_mapped_units_reads_cover_it_until_it_is_uploaded(monkeypatch):
    paged = []
    page_in = Stored.page_in
    monkeypatch.setattr("ltxchain.placement.weights.READ_BYTES", 4096)
    monkeypatch.setattr(Stored, "page_in", lambda stored: paged.append(stored.nbytes) or page_in(stored))
    host, plan = host_and_plan(precision="int8")
    weights = host.weights("transformer", plan.precisions)
    weights.prepare(lambda _: None)
    unit = weights.units(PARTS["transformer"])[1]
    assert weights.stage(unit, "pageable", HostMemory()).reads() == []
    staged = weights.stage(unit, "mapped", HostMemory())
    for read in staged.reads():
        read()
    computed = sum(size for name, size in unit.sizes.items() if name.endswith("rotation"))
    assert sum(paged) == unit.nbytes - computed and max(paged) == 4096
    second_device.new_ledger()
    staged.onload(Device(second_device.NAME))
    assert staged.reads() == []
