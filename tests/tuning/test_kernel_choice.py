"""The races, and what a render makes of their results."""

import json
import pickle
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ltxchain
from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.kernels import library, quantised
from ltxchain.kernels.kernel_set import Kernels
from ltxchain.kernels.precision import BF16, INT8
from ltxchain.memory.device import Device
from ltxchain.model import transformer
from ltxchain.options import Options
from ltxchain.placement.weights import Weights
from ltxchain.tuning import measurements, products, races
from ltxchain.tuning.kernel_choice import KernelChoice, KernelChooser
from ltxchain.tuning.measurements import int8_speedup, measured_once
from ltxchain.tuning.race import Entry, Race
from tests.support.checkpoints import checkpoint_of
from tests.support.outputs import RED, frames_of

pytestmark = pytest.mark.filterwarnings("error::ltxchain.base.errors.LtxchainWarning")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("LTXCHAIN_KERNELS", raising=False)


@pytest.fixture(scope="module")
def weights():
    component = checkpoint_of("demo")["transformer"]
    return {precision.name: Weights(component, precision) for precision in (BF16, INT8)}


@pytest.fixture
def kitchen():
    return pytest.importorskip("comfy_kitchen")


@pytest.fixture
def library_asked_for(kitchen, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_KERNELS", "library")


def on_cpu(**options):
    return KernelChooser(Device("cpu"), Options(**options))


def ranking(card, **seconds):
    race = Race("layer", SimpleNamespace(name=card, is_cuda=True), list(seconds), (), 0.1, lambda _: 0, seconds.get)
    return race.ranked([Entry(name) for name in seconds])


def test_the_first_race_on_a_card_settles_the_order(tmp_path):
    assert ranking("one", library=1.01, plain=1.0) == ["plain", "library"]
    assert ranking("one", library=1.0, plain=1.01) == ["plain", "library"]
    assert ranking("another", library=1.0, plain=1.01) == ["library", "plain"]
    assert ranking("one", library=1.0, triton=0.5, plain=1.01) == ["triton", "library", "plain"]
    for path in (tmp_path / "cache").glob("*.json"):
        path.write_text('{"library": ')
    assert ranking("one", library=1.0, plain=1.01) == ["library", "plain"]


def test_a_cache_that_cannot_be_written_does_not_stop_the_render(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.warns(LtxchainWarning, match="Set LTXCHAIN_CACHE"):
        assert ranking("one", library=1.01, plain=1.0) == ["plain", "library"]


def test_our_weights_are_the_librarys_and_so_is_the_result(kitchen):
    weight, x = (torch.randn(rows, 512, generator=torch.Generator().manual_seed(rows)) for rows in (48, 1100))
    layer = quantised.Int8Linear(512, 48, False, torch.bfloat16)
    layer.weight, layer.weight_scale = layer.quantise(weight)
    theirs, their_scale = torch.ops.comfy_kitchen.quantize_int8_convrot_weight(weight, 256)
    assert (layer.weight != theirs).float().mean() < 1e-3  # a tie may round the other way
    torch.testing.assert_close(layer.weight_scale, their_scale)
    got = Kernels(layers="library").linear(layer, x.bfloat16())  # in two pieces
    assert (got - x @ weight.T).norm() / (x @ weight.T).norm() < 0.02


def test_a_cpu_takes_the_plain_layer_and_never_imports_the_library(weights, monkeypatch):
    monkeypatch.setitem(sys.modules, "comfy_kitchen", None)
    assert on_cpu().choose(weights["int8"]) == KernelChoice(("default",), False, "plain", "plain", "int8")


def test_int8_takes_the_library_on_request_and_bf16_does_not_import_it(weights, library_asked_for, monkeypatch):
    choice = on_cpu().choose(weights["int8"])
    assert choice == KernelChoice(("default",), False, "library", "library", "int8")
    monkeypatch.setitem(sys.modules, "comfy_kitchen", None)
    assert on_cpu().choose(weights["bf16"], choice) == KernelChoice(("default",), False, "plain", "plain", "bf16")


def test_a_missing_library_is_passed_over_with_one_notice(weights, monkeypatch):
    monkeypatch.setitem(sys.modules, "comfy_kitchen", None)
    chooser = on_cpu()
    recorded = KernelChoice(("default",), False, "library", "library", "int8")
    with pytest.warns(LtxchainWarning, match="needs comfy-kitchen, which is not installed") as caught:
        choices = {chooser.choose(weights["int8"], earlier) for earlier in (recorded, None)}
    assert (len(caught), choices) == (1, {replace(recorded, layers="plain", norms="plain")})


def crash(*_):
    raise OSError("driver too old")


@pytest.mark.parametrize(
    ("function", "broken", "words", "expected"),
    [
        ("int8_linear", lambda real: lambda *a: -real(*a), "int8 layer kernel gives wrong", ("plain", "plain")),
        ("int8_linear", lambda real: lambda *a: real(*a) * torch.nan, "not finite", ("plain", "plain")),
        ("int8_linear", lambda real: lambda *a: real(*a[:3], None, *a[4:]), "wrong", ("plain", "plain")),  # no bias
        ("int8_linear", lambda real: lambda *a: real(*a[:-1], False), "wrong", ("plain", "plain")),  # no GELU
        ("int8_linear", lambda _: crash, r"fails on cpu.*\(driver too old\)", ("plain", "plain")),
        ("modulated_norm", lambda real: lambda x, a, b, e: real(x, b, a, e), "norm kernel", ("library", "plain")),
    ],
)
def test_a_wrong_kernel_is_passed_over_with_one_notice(
    weights, library_asked_for, monkeypatch, function, broken, words, expected
):
    monkeypatch.setattr(library, function, broken(getattr(library, function)))
    with pytest.warns(LtxchainWarning, match=words) as caught:
        choice = on_cpu().choose(weights["int8"])
    assert (len(caught), (choice.layers, choice.norms)) == (1, expected)


def test_a_recorded_choice_is_kept_and_the_variable_overrules_it(weights, kitchen, monkeypatch):
    plain = KernelChoice(("default",), False, "plain", "plain", "int8")
    assert KernelChoice.from_record(json.loads(json.dumps(plain.to_record()))) == pickle.loads(pickle.dumps(plain))
    for layers, norms in ("plain", "plain"), ("library", "plain"), ("plain", "library"):
        recorded = replace(plain, layers=layers, norms=norms)
        assert on_cpu().choose(weights["int8"], recorded) == recorded
    monkeypatch.setenv("LTXCHAIN_KERNELS", "library")
    assert on_cpu().choose(weights["int8"], plain).layers == "library"
    monkeypatch.setenv("LTXCHAIN_KERNELS", "fast")
    with pytest.raises(InputError, match="must be one of library, triton, compiled, plain"):
        on_cpu().choose(weights["int8"])


def test_a_record_from_another_card_or_the_first_release_is_completed(weights, kitchen):
    recorded = KernelChoice.from_record({"precision": "int8", "attention": ["cudnn", "flash"], "compile": True})
    assert recorded == KernelChoice(("cudnn", "flash"), True)
    assert on_cpu().choose(weights["int8"], recorded) == on_cpu().choose(weights["int8"])
    assert KernelChoice.from_record({"attention": "flash", "compile": True}) is None


class Card(Device):
    """A CPU that says it is a card, to what chooses and remembers kernels."""

    name = "A card"
    uuid = "first"
    lacks_bf16 = False

    def __init__(self):
        super().__init__("cpu")
        self.is_cuda = True

    def current(self):
        return nullcontext()


@pytest.fixture
def checks_run(monkeypatch):
    """Gives a start on such a card, which returns the names of the kernels that it checked."""
    monkeypatch.setattr(measurements, "_driver", lambda: "580.65")

    def start(wrong=(), afresh=False):
        checked = []

        def error(name):
            checked.append(name)
            return 1.0 if name in wrong else 0.01

        race = Race("layer", Card(), ["triton", "plain"], (), 0.1, error, lambda _: 1)
        assert [name for name in race.candidates if race.check(name, afresh).problem] == list(wrong)
        return checked

    return start


def test_only_a_check_that_failed_is_repeated_unless_doctor_asks(checks_run):
    assert checks_run(wrong=["triton"]) == ["triton", "plain"]
    assert checks_run() == ["triton"]
    assert checks_run() == []
    assert checks_run(afresh=True) == ["triton", "plain"]
    measurements.save_rates(Card.name, {"bf16": 1})
    assert checks_run() == []
    measurements.forget_checks(Card.name)
    assert (checks_run(), measurements.load_rates(Card.name)) == (["triton", "plain"], {"bf16": 1})


@pytest.mark.parametrize(
    "changed", ["card", "driver", "silent driver", "torch", "compiler", "triton", "comfy-kitchen", "ltxchain"]
)
def test_another_card_or_version_is_checked_again(checks_run, monkeypatch, changed):
    checks_run()
    installed = measurements.installed
    monkeypatch.setattr(measurements, "installed", lambda name: "99" if name == changed else installed(name))
    if changed == "card":
        monkeypatch.setattr(Card, "uuid", "second")
    elif changed.endswith("driver"):
        monkeypatch.setattr(measurements, "_driver", lambda: "580.82" if changed == "driver" else None)
    elif changed == "torch":
        monkeypatch.setattr(torch, "__version__", "99")
    elif changed == "compiler":
        monkeypatch.setenv("CC", "another")
    assert checks_run() == ["triton", "plain"]


@pytest.mark.slow
def test_a_second_start_on_a_card_checks_and_times_nothing(weights, kitchen, checks_run, monkeypatch):
    monkeypatch.setattr(races, "EXACT_ATTENTION", {"flash": races.EXACT_ATTENTION["flash"]})  # which a CPU has too
    monkeypatch.setattr(races, "has_triton", lambda _: False)
    monkeypatch.setattr(library, "backend", lambda *_: "cuda")
    monkeypatch.setattr(products, "random_tokens", lambda _, dtype, *shape: torch.randn(shape).to(dtype))
    monkeypatch.setattr(products, "kernel_seconds", lambda *_: 1.0)
    monkeypatch.setattr(races.fused_checks, "branch_seconds", lambda used, *_: 1.0 if used.layers == "plain" else 2.0)
    first = KernelChooser(Card(), Options()).choose(weights["int8"])
    for name in "relative_error", "kernel_seconds":
        monkeypatch.setattr(products, name, None)
    loads = []
    monkeypatch.setattr(library, "load", lambda: loads.append(True))
    assert KernelChooser(Card(), Options()).choose(weights["int8"]) == first
    assert loads, "the library's operators must be there, though nothing is checked"


def test_a_card_races_the_library_only_on_its_cuda_code(kitchen, monkeypatch):
    monkeypatch.setattr(library, "backend", lambda *_: "triton")
    monkeypatch.setattr(library, "int8_linear", None)
    entry = races.layer_race(Card(), INT8, [(64, 64)], 2, 64, compiled=False).check("library")
    assert entry.problem.startswith("needs comfy-kitchen's CUDA code")


@pytest.mark.parametrize(
    ("layers", "norms", "chunks", "compiles"),
    [("plain", "plain", 30, True), ("plain", "plain", 2, False), ("triton", "library", 3000, False)],
)
def test_compiling_is_chosen_by_what_it_saves(weights, monkeypatch, layers, norms, chunks, compiles):
    chooser = on_cpu()
    work = chunks * (8 * 112e12 + 3 * 553e12)
    assert not chooser.choose(weights["bf16"], operations=1e30).compile  # with no Triton, never
    measured_once(Device("cpu"), "memory", ["rate"], lambda: {"rate": 400e9})
    monkeypatch.setattr(races, "has_triton", lambda _: True)
    monkeypatch.setattr(KernelChooser, "_winner", lambda _, race, *__: norms if race.kind == "norm" else layers)
    choice = chooser.choose(weights["int8"], operations=work)
    assert choice.compile == compiles
    assert chooser.block_function(choice, recurring_shape=False) is transformer.run_block
    assert (chooser.block_function(choice, recurring_shape=True) is not transformer.run_block) == compiles


def test_the_speedup_of_int8_leaves_attention_at_the_plain_rate():
    assert int8_speedup({"bf16": 100}, 3, 1) is None
    assert int8_speedup({"bf16": 100, "int8": 300}, 3, 1) == pytest.approx(2)


@pytest.mark.slow
def test_the_demo_in_int8_is_close_to_bf16_with_the_library_and_without(tmp_path, kitchen, monkeypatch):
    def render(precision):
        clip = {"size": "64x64", "frames": 9, "progress": False}
        video = ltxchain.txt2vid(RED, tmp_path / "a.mkv", model="demo", device="cpu", precision=precision, **clip)
        return frames_of(video).astype(float)

    reference, plain = render("bf16"), render("int8")
    monkeypatch.setenv("LTXCHAIN_KERNELS", "library")
    by_library = render("int8")
    assert (plain != by_library).any()
    for frames in by_library, plain:
        assert 10 * np.log10(255**2 / np.mean((frames - reference) ** 2)) >= 35
