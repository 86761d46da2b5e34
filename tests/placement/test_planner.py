"""What the planner chooses for the real model, and what it takes the machine to have."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ltxchain
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.cli.tables import plan_summary
from ltxchain.kernels.precision import INT8, NF4
from ltxchain.memory import budget
from ltxchain.memory.budget import GIB, MIB, cgroup_headrooms, parse_bytes
from ltxchain.memory.device import Device
from ltxchain.memory.streaming import streaming_order
from ltxchain.options import Options
from ltxchain.pipeline.model import describe_model
from ltxchain.placement import machine
from ltxchain.placement.machine import CARD_ROOM, Machine
from ltxchain.placement.memory_plan import TEXT_PHASES, PortionSizes
from ltxchain.placement.needs import Demand
from ltxchain.placement.planner import Planner
from ltxchain.placement.shortfall import refusal
from ltxchain.track.windows import Geometry
from ltxchain.work.keys import subject_of
from tests.support.checkpoints import DATA


@pytest.fixture(scope="module")
def planner(real_files):
    """For a card and RAM of so many GiB."""
    host = describe_model(Options.parse(**real_files)).placement.host

    def planner(card, ram, is_geforce=False, once=False, **options):
        described = Machine(int(card * GIB), int(ram * GIB), int(ram * GIB), "cuda", is_geforce=is_geforce)
        return Planner(host, described, Options(**options), once)

    return planner


def demand(width=960, height=960, **more):
    return Demand(
        **{"geometry": Geometry((width, height), (2, 1)), "window_frames": 16, "window_audio": 126, "prompts": 1} | more
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("card", "ram", "precision", "on_disk"),
    [
        (16, 64, "bf16", "none"),
        (16, 32, "int8", "none"),
        (24, 32, "int8", "none"),
        (15, 22, "int8", "resident blocks"),
        (8, 17, "nf4", "none"),
        (8, 10, "int8", "streamed blocks"),
    ],
)
def test_auto_takes_the_first_precision_that_no_step_reads_from_disk(planner, card, ram, precision, on_disk):
    plan = planner(card, ram).plan(demand())
    assert (plan.shortfall, plan.precision.name) == (None, precision)
    tiers = plan.tiers["transformer"]
    streamed = streaming_order(tiers[1:])[: plan.phases["denoise"].streamed]
    assert on_disk == (
        "streamed blocks" if "mapped" in streamed else "resident blocks" if "mapped" in tiers else "none"
    )


def test_an_upscale_keeps_the_films_precision_and_its_refusal_speaks_of_the_films_size(planner):
    upscaled = demand(geometry=Geometry((1920, 1088), (4, 2, 1)), upscaled=True)
    roomy = planner(39, 128, is_geforce=True)
    chosen = [roomy.plan(each).precision.name for each in (demand(960, 544), upscaled, demand(1920, 1088))]
    assert chosen == ["bf16", "bf16", "int8"]
    small = planner(6, 64)
    advice = refusal(small, upscaled, small.plan(upscaled))
    assert re.search(r"without the upscale or at \d{3}x\d{3} before the upscale", advice), advice


@pytest.mark.parametrize(
    ("card", "residency", "on_a_geforce"),
    [(15, "auto", "int8"), (23, "auto", "int8"), (31, "auto", "int8"), (47, "auto", "bf16"), (47, "streamed", "bf16")],
)
def test_a_geforce_takes_int8_wherever_bf16_must_be_streamed(planner, card, residency, on_a_geforce):
    chosen = [planner(card, 58, geforce, residency=residency).plan(demand()) for geforce in (True, False)]
    assert [plan.precision.name for plan in chosen] == [on_a_geforce, "bf16"]


@pytest.mark.parametrize(("vram", "precision"), [("15GiB", "int8"), ("32GiB", "int8"), ("36GiB", "bf16")])
def test_a_card_that_is_not_here_is_taken_for_a_geforce_if_it_could_be_one(real_files, monkeypatch, vram, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert ltxchain.plan(**real_files, size="960x960", vram=vram, ram="58GiB").precision == precision


def test_a_film_that_a_release_began_in_bf16_goes_on_in_it_on_a_geforce(real_files, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    manifest = json.loads((DATA / "format-1/work/ltxchain.json").read_text())
    (record,) = manifest["choices"].values()
    subject = subject_of(describe_model(Options.parse(**real_files)).checkpoint, Geometry((960, 960), (2, 1)))
    (tmp_path / "ltxchain.json").write_text(json.dumps(manifest | {"choices": {subject: record}}))
    asked = {"size": "960x960", "vram": "15GiB", "ram": "58GiB"}
    plans = [ltxchain.plan(**real_files, **asked, work=work) for work in (tmp_path, tmp_path / "new")]
    assert [plan.precision for plan in plans] == ["bf16", "int8"]


def test_a_folder_that_keeps_nf4_says_so_once_a_better_precision_fits(real_files, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    manifest = json.loads((DATA / "format-1/work/ltxchain.json").read_text())
    (record,) = manifest["choices"].values()
    subject = subject_of(describe_model(Options.parse(**real_files)).checkpoint, Geometry((960, 960), (2, 1)))
    choices = {subject: record | {"precision": "nf4", "asked": "auto"}}
    (tmp_path / "ltxchain.json").write_text(json.dumps(manifest | {"choices": choices}))
    short, roomy = (
        ltxchain.plan(**real_files, size="960x960", vram=vram, ram=ram, work=tmp_path)
        for vram, ram in [("8GiB", "17GiB"), ("16GiB", "32GiB")]
    )
    assert short.precision == roomy.precision == "nf4" and "nf4" not in "".join(short.notices)
    assert re.search("keeps nf4.*precision.*int8.* fits now", "".join(roomy.notices))


def test_auto_passes_over_a_precision_that_the_card_has_no_room_for(planner):
    long = demand(768, 512, window_frames=120, prompts=0)
    assert planner(7, 64, precision="bf16").plan(long).shortfall
    plan = planner(7, 64).with_layers("plain").plan(long)
    assert (plan.shortfall, plan.precision.name) == (None, "nf4")


def test_auto_keeps_a_loaded_or_an_earlier_precision_and_a_named_one_wins(planner):
    earlier = PortionSizes(4096, 32 * MIB)
    assert planner(16, 64).plan(demand(), INT8).precision == INT8
    kept = planner(16, 64).plan(demand(), NF4, earlier)
    named = planner(16, 64, precision="fp8").plan(demand(), NF4, earlier)
    assert (kept.precision, kept.portions, named.precision.name, named.portions) == (NF4, earlier, "fp8", earlier)


def test_pieces_shrink_only_when_the_card_asks_and_earlier_ones_give_way(planner):
    roomy = planner(24, 32).plan(demand(1920, 1080))
    tight = planner(6.5, 32).plan(demand(1920, 1080), roomy.precision, roomy.portions)
    assert (roomy.precision, roomy.portions) == (INT8, PortionSizes(None, 128 * MIB))
    assert (tight.shortfall, tight.precision, tight.portions) == (None, INT8, PortionSizes(4096, 32 * MIB))


def test_residency_follows_the_card(planner):
    plans = [planner(card, 32).plan(demand()) for card in (32, 23, 16, 8)]
    assert [plan.resident for plan in plans] == [True, False, False, False]
    streamed = [plan.phases["denoise"].streamed for plan in plans]
    assert 0 == streamed[0] == streamed[1] < streamed[2] < streamed[3]


def test_each_stage_streams_only_as_many_blocks_as_it_must(planner):
    plan = planner(15, 28).plan(demand())
    first, second = (plan.phases[plan.stage_phase(stage)] for stage in (0, 1))
    assert first.parts == ("transformer",) and first.working_bytes < second.working_bytes / 3
    assert 0 < first.streamed <= second.streamed - 4
    reported = plan.reported_phases["denoise"]
    assert (reported.streamed, reported.peak_bytes) == (second.streamed, max(first.peak_bytes, second.peak_bytes))
    single = planner(15, 28).plan(demand(geometry=Geometry((960, 960), (1,))))
    assert (single.stage_phase(0), list(single.reported_phases)) == ("denoise", ["text", "denoise", "decode"])


def test_fused_kernels_leave_room_for_more_blocks_and_are_expected_of_int8_on_a_card(planner):
    def streamed(layers, precision="int8"):
        return planner(15, 28, precision=precision).with_layers(layers).plan(demand()).phases["denoise"].streamed

    assert streamed("triton") <= streamed("library") == streamed(None) < streamed("plain") == streamed("compiled")
    assert streamed("triton", "fp8") < streamed(None, "fp8") == streamed("plain", "fp8")
    assert streamed("triton", "nf4") == streamed("plain", "nf4")


def test_gemma_streams_through_a_small_card_and_swaps_whole_when_quantised(planner):
    assert planner(8, 16).plan(demand()).phases["gemma"].streamed > 0
    for text_precision in ("int8", "nf4"):
        plan = planner(16, 48, precision="int8", text_precision=text_precision).plan(demand(prompts=20))
        assert (plan.phases["gemma"].streamed, set(plan.tiers["gemma"])) == (0, {"pinned"})


def test_streamed_blocks_are_pinned_first_and_text_goes_to_disk_first(planner):
    roomy = planner(16, 32)
    plan = replace(roomy, machine=replace(roomy.machine, pinnable=4 * GIB)).plan(demand())
    blocks = streaming_order(plan.tiers["transformer"][1:])
    assert blocks[:10] == ["pinned"] * 10
    assert {plan.tiers["transformer"][0], *blocks[11:]} == {"pageable"}
    assert {part for part, tiers in plan.tiers.items() if "mapped" in tiers} == {*TEXT_PHASES, "projections"}
    assert plan.host_bytes["pinned"] <= 4 * GIB


@pytest.mark.parametrize(("card", "streams"), [(15, True), (24, False)])
def test_a_command_that_renders_once_pins_the_streamed_blocks_and_nothing_else(planner, card, streams):
    once, kept = (planner(card, 28, once=once).plan(demand(picture_frames=1)) for once in (True, False))
    streamed = streaming_order(range(1, 49))[: once.reported_phases["denoise"].streamed]
    pinned = {(part, n) for part, tiers in once.tiers.items() for n, tier in enumerate(tiers) if tier == "pinned"}
    assert pinned == {("transformer", n) for n in streamed} and bool(pinned) == streams
    assert "mapped" not in once.tiers["transformer"]
    assert once.host_bytes["pinned"] <= 13e9 < kept.host_bytes["pinned"]
    assert (once.precision, once.portions, once.phases) == (kept.precision, kept.portions, kept.phases)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    card=st.floats(4, 100),
    ram=st.floats(4, 128),
    side=st.integers(64, 2600),
    precision=st.sampled_from(["auto", "bf16", "int8", "nf4"]),
    residency=st.sampled_from(["auto", "resident", "cycled", "streamed"]),
)
def test_a_plan_that_fits_keeps_to_both_budgets(planner, card, ram, side, precision, residency):
    chooser = planner(card, ram, precision=precision, residency=residency)
    plan = chooser.plan(demand(side, side))
    if plan.shortfall is None:  # counted again from the weights themselves
        units = {part: chooser.host.units(part, plan.precisions) for part in plan.tiers}
        held = [
            unit for part in units for unit, tier in zip(units[part], plan.tiers[part], strict=True) if tier != "mapped"
        ]
        assert sum(unit.nbytes for unit in held) + chooser.machine.process_bytes <= ram * GIB
        for phase in plan.phases.values():
            streamed = streaming_order(units[phase.parts[0]][1:])[: phase.streamed]
            weights = sum(unit.nbytes for part in phase.parts for unit in units[part])
            weights -= sum(unit.nbytes for unit in streamed[2:])
            assert weights + phase.working_bytes + CARD_ROOM <= card * GIB
    if any(set(plan.tiers[part]) != {"mapped"} for part in ("transformer", *TEXT_PHASES)):
        assert plan.ram_bytes <= 0.95 * ram * GIB + 1
    automatic = planner(card, ram, precision=plan.precision.name).plan(demand(side, side))
    assert automatic.portions == plan.portions, "residency must not change the arithmetic"
    assert plan.shortfall or not automatic.shortfall


def test_a_refusal_gives_the_numbers_and_the_nearest_size_that_fits(planner):
    chooser, large = planner(8, 32, precision="int8"), demand(3840, 2160)
    message = refusal(chooser, large, chooser.plan(large))
    assert re.match(r"3840x2160 in int8 needs [\d.]+ GiB of device memory to \w+, [\d.]+ GiB over the 8.0 GiB", message)
    width, height = map(int, re.search(r"at (\d+)x(\d+)", message).groups())
    assert width / height == pytest.approx(16 / 9, rel=0.05)
    assert not chooser.plan(demand(width, height)).shortfall
    assert chooser.plan(demand(width + 128, height + 64)).shortfall


@pytest.mark.slow
@pytest.mark.parametrize(
    ("card", "ram", "options", "asked", "advice"),
    [
        (16, 32, {"residency": "resident"}, demand(), "It would fit with residency 'auto'"),
        (8, 32, {}, demand(768, 512, window_frames=200), r"or with a window of \d+ frames\."),
        (7, 64, {"precision": "bf16"}, demand(768, 512, window_frames=120), "It would fit in int8 or at "),
        (6, 32, {"precision": "nvfp4"}, demand(3840, 2160), "in nvfp4 needs .* It would fit at "),
        (5, 16, {}, demand(768, 512), "to encode the prompt.*It would fit with text precision"),
        (4, 32, {}, demand(), "to encode the prompt.*No smaller job fits"),
        (16, 4, {}, demand(), "of RAM, .* over the 4.0 GiB budget. No smaller job fits"),
    ],
)
def test_a_refusal_names_what_would_help(planner, card, ram, options, asked, advice):
    chooser = planner(card, ram, **options)
    assert re.search(advice, refusal(chooser, asked, chooser.plan(asked)))


def test_a_plan_reads_no_weight_and_takes_the_budgets_as_given(real_files, monkeypatch):
    monkeypatch.setattr(Stored, "read_into", None)
    monkeypatch.setattr(Stored, "map", None)
    plan = ltxchain.plan(**real_files, seconds=10, vram="180GiB", ram="2TiB", device="cuda:7")
    assert (plan.vram_budget_bytes, plan.ram_budget_bytes, plan.precision) == (180 * GIB, 2048 * GIB, "bf16")
    assert (plan.pinned_bytes, plan.mapped_bytes, plan.expected_seconds) == (0, 0, None)
    assert re.search(r"denoise +resident .*TFLOP(.|\n)*It fits", plan_summary(plan))


def test_no_pin_pins_nothing():
    pinned = [
        ltxchain.plan(model="demo", vram="8GiB", residency="streamed", pin=pin).pinned_bytes for pin in (True, False)
    ]
    assert pinned[0] > pinned[1] == 0


@pytest.mark.parametrize(
    ("amount", "expected"), [("16GiB", 16 * GIB), ("16g", 16 * GIB), (" 1.5 GB", 15 * 10**8), (2**30, GIB)]
)
def test_amounts(amount, expected):
    assert parse_bytes(amount, "vram") == expected


@pytest.mark.parametrize("amount", ["16", 16, "0GiB", "-1GiB", "lots", True, float("nan"), "999999999T"])
def test_an_amount_without_a_unit_or_out_of_reason_is_refused(amount):
    with pytest.raises(ltxchain.InputError, match="such as '16GiB'"):
        parse_bytes(amount, "vram")


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


def test_cgroup_v2_counts_every_limit_above_the_process_and_cached_files_as_room(tmp_path):
    stat = "anon 100\nactive_file 30\ninactive_file 20"
    write_files(tmp_path, {"own": "0::/jobs/mine", "jobs/mine/memory.max": "max"})
    write_files(tmp_path, {"jobs/memory.max": 1000, "jobs/memory.current": 400, "jobs/memory.stat": stat})
    assert cgroup_headrooms(tmp_path, tmp_path / "own") == [650]


def test_cgroup_v1_in_a_container_that_sees_only_its_own_group(tmp_path):
    files = {"limit_in_bytes": 1000, "usage_in_bytes": 900, "stat": "inactive_file 5\ntotal_inactive_file 300"}
    write_files(tmp_path, {"own": "5:cpu:/docker/a\n4:memory:/docker/a\n0::/"})
    write_files(tmp_path / "memory", {f"memory.{name}": content for name, content in files.items()})
    assert cgroup_headrooms(tmp_path, tmp_path / "own") == [400]
    assert cgroup_headrooms(tmp_path, tmp_path / "no such file") == []


def test_found_ram_is_the_least_of_the_host_the_container_and_the_flag(monkeypatch):
    monkeypatch.setattr(budget.psutil, "virtual_memory", lambda: SimpleNamespace(available=20 * GIB, total=32 * GIB))
    monkeypatch.setattr(machine, "own_ram", lambda: 9 * GIB)  # nearly all of it the caller's own data

    def found(headrooms, sharers=1, **options):
        monkeypatch.setattr(budget, "cgroup_headrooms", lambda: headrooms)
        return Machine.found(Options(**options), Device("cpu"), sharers).ram / GIB

    assert [found([]), found([50 * GIB, 6 * GIB]), found([], sharers=2)] == [20.75, 6.75, 10.75]
    assert [found([], ram=8 * GIB), found([], ram=64 * GIB)] == [8, 20.75]


@pytest.mark.parametrize(
    ("system", "release", "is_limited"),
    [("win32", "11", True), ("linux", "6.6-microsoft-WSL2", True), ("linux", "6.6", False)],
)
def test_windows_and_wsl_pin_no_more_than_two_fifths_of_the_ram(monkeypatch, system, release, is_limited):
    processor = Device("cpu")
    monkeypatch.setattr(budget.psutil, "virtual_memory", lambda: SimpleNamespace(available=48 * GIB, total=60 * GIB))
    monkeypatch.setattr(budget, "cgroup_headrooms", list)
    monkeypatch.setattr(machine, "own_ram", int)
    monkeypatch.setattr(budget, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(budget, "platform", SimpleNamespace(release=lambda: release))
    card = SimpleNamespace(
        torch=torch.device("cuda"), is_cuda=True, is_geforce=True, emulates_bf16=False, free_bytes=lambda: 16 * GIB
    )
    found = Machine.found(Options(), card)
    assert (found.pinnable / GIB, found.vram, found.is_geforce) == (
        24 if is_limited else 48,
        16 * GIB - 256 * MIB,
        True,
    )
    card.free_bytes = lambda: pytest.fail("A plan for a given budget must make no context on the card.")
    for device in card, processor:
        budgets = [Options(vram=8 * GIB, ram=ram and ram * GIB) for ram in (None, 20, 40, 100)]
        pinnable = [Machine.described(options, device).pinnable / GIB for options in budgets]
        assert pinnable == ([24, 20, 24, 40] if is_limited else [48, 20, 40, 100])
