"""`doctor` reports what it measured, and nothing else."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

import ltxchain
from ltxchain.memory.budget import GIB, MIB
from ltxchain.memory.device import Device
from ltxchain.tuning import doctor as checks
from ltxchain.tuning import transfer
from ltxchain.tuning.measurements import load_rates, save_rates
from ltxchain.tuning.transfer import Pinning, Upload
from tests.support import second_device

PINNED, PAGEABLE = Upload(25e9, True, 0.02), Upload(9e9, False, 0.98)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path))


def by_name(rows):
    return {row["name"]: row for row in rows}


@pytest.mark.slow
def test_without_a_gpu_the_transfer_is_not_measured_and_a_plan_gains_its_time():
    assert ltxchain.plan(model="demo", device="cpu").expected_seconds is None
    command = [sys.executable, "-m", "ltxchain", "doctor", "--device", "cpu", "--json", "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads(done.stdout)
    rows = by_name(report["checks"])
    assert (done.stderr, report["ok"]) == ("", True)
    assert list(report) == ["ok", "device", "device_name", "versions", "checks", "kernels", "summary"]
    for name in (
        "pinned_rate",
        "pageable_rate",
        "link_ceiling",
        "is_pinned",
        "page_locked",
        "pinnable",
        "pinning_cost",
    ):
        assert (rows[name]["value"], rows[name]["ok"], rows[name]["detail"]) == (None, None, "not measured")
    assert all(list(row) == ["name", "value", "unit", "ok", "detail"] for row in report["checks"])
    assert all(rows[f"{p}_error"]["ok"] and rows[f"{p}_rate"]["value"] > 0 for p in ("bf16", "int8", "fp8", "nf4"))
    assert rows["libx264"]["ok"]
    assert report["kernels"]["int8_layer"] == "plain" and rows["int8_layer_plain"]["detail"].endswith("chosen")
    assert [rows[name]["ok"] for name in ("attention_int8", "attention_sparse", "nvfp4_layer")] == [None, True, True]
    assert {"exact_attention", "sparse_attention", "nvfp4"} <= load_rates(report["device_name"]).keys()
    assert all(
        rows[name]["value"] > 0 for name in ("int8_layer_plain", "attention_default", "norm_plain", "decoder_plain")
    )
    assert re.fullmatch("Verdict: .*needs a CUDA GPU.", report["summary"])

    plan = ltxchain.plan(model="demo", device="cpu", precision="bf16")
    teraflops = sum(phase["teraflops"] or 0 for phase in plan.phases)
    assert plan.expected_seconds == pytest.approx(teraflops / rows["bf16_rate"]["value"])


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("rpy2"), reason="needs rpy2")
def test_a_wrong_kernel_and_a_broken_r_fail_their_checks(monkeypatch, tmp_path):
    monkeypatch.setattr(torch, "_int_mm", lambda a, b: torch.full((len(a), b.shape[1]), torch.nan))
    monkeypatch.setenv("R_HOME", str(tmp_path))
    diagnosis = ltxchain.doctor("cpu", progress=False)
    rows = by_name(json.loads(json.dumps(diagnosis.to_dict(), allow_nan=False))["checks"])
    failed = ["int8_error", "int8_layer_library", "int8_layer_plain", "r_bridge"]
    assert [name for name, row in rows.items() if row["ok"] is False] == failed
    assert repr(diagnosis).endswith(f"Failed: {', '.join(failed)}.")
    assert (diagnosis.ok, rows["int8_rate"]["value"]) == (False, None)
    assert "int8" not in load_rates(diagnosis.device_name)
    assert repr(diagnosis).count("FAILED") == 4


@pytest.mark.parametrize(
    ("capability", "ok", "words"), [((7, 5), False, "compute capability 8.0"), ((8, 9), True, "2.0 times as fast")]
)
def test_the_summary_judges_the_card(monkeypatch, capability, ok, words):
    card = Device("cpu")
    card.is_cuda = True
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "A card")
    save_rates("A card", {"bf16": 1, "int8": 4})
    rows = list(checks._card(card))
    assert rows[0]["ok"] is ok
    assert words in checks._summary(card, rows, {"int8_layer": "library"}, chosen=False)


def test_slow_uploads_set_the_time_of_a_streamed_plan():
    name, streamed = (
        Device("cpu").name,
        {"model": "demo", "device": "cpu", "precision": "bf16", "residency": "streamed"},
    )
    seconds = []
    for rate in (1e3, 2e3):
        save_rates(name, {"bf16": 1e18, "pageable": rate})
        seconds.append(ltxchain.plan(**streamed).expected_seconds)
    assert seconds[0] == pytest.approx(2 * seconds[1])


def test_uploads_are_measured_through_the_staging_code_with_a_warm_up():
    ledger, device = second_device.new_ledger(weightless=True), Device(second_device.NAME)
    assert not transfer.measure_upload(device, pin=False).is_pinned
    assert ledger.uploaded == device.uploaded_bytes == 10 * 256 * MIB
    assert ledger.live == 0


@pytest.mark.parametrize(
    ("pinned", "locked", "words"),
    [
        (PINNED, True, "is page-locked.*25.0 GB/s against 9.0 GB/s"),
        (replace(PINNED, is_pinned=False), False, "refused to pin"),
        (replace(PINNED, host_share=0.97), False, "host waited for 97%"),
        (replace(PINNED, rate=4e9), False, "slower"),
    ],
)
def test_the_verdict_does_not_take_is_pinned_on_trust(pinned, locked, words):
    verdict = transfer.judge(pinned, PAGEABLE)
    assert verdict[0] is locked and re.search(words, verdict[1])


@pytest.mark.parametrize(
    ("spare", "limit", "others_take", "expected"),
    [(2 * GIB, 8 * GIB, 0, (GIB, False)), (8 * GIB, GIB, 0, (GIB, True)), (2 * GIB, 8 * GIB, 1, (GIB // 2, False))],
)
def test_the_pinning_probe_leaves_half_of_the_spare_ram(monkeypatch, spare, limit, others_take, expected):
    taken = []

    def pin(size, *_, pin_memory=False, **__):
        if pin_memory and sum(taken) + size[0] > limit:
            raise RuntimeError("CUDA error: out of memory")
        taken.append(size[0] * pin_memory)
        return torch.empty(size, dtype=torch.uint8, device="meta")

    monkeypatch.setattr(torch, "empty_strided", pin)
    monkeypatch.setattr(transfer, "spare_ram", lambda: spare - sum(taken) * (1 + others_take))
    found = transfer.probe_pinning()
    assert (found.nbytes, found.refused) == expected


@pytest.mark.parametrize(("answer", "expected"), [("4, 16", (31.504e9, "PCIe 4.0 x16")), ("[N/A], [N/A]", None)])
def test_the_links_ceiling_is_the_drivers_or_none(monkeypatch, answer, expected):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=f"{answer}\n"))
    assert transfer.link_ceiling(SimpleNamespace(uuid="0")) == expected


def test_a_measured_transfer_has_the_same_rows_as_an_unmeasured_one(monkeypatch):
    monkeypatch.setattr(transfer, "probe_pinning", lambda: Pinning(GIB, 0.5, refused=True))
    monkeypatch.setattr(transfer, "measure_upload", lambda _, pin: PINNED if pin else PAGEABLE)
    monkeypatch.setattr(transfer, "link_ceiling", lambda _: (31.25e9, "PCIe 4.0 x16"))
    rates = {}
    rows = by_name(checks._transfer(SimpleNamespace(is_cuda=True, release=lambda: None), rates))
    assert list(rows) == list(by_name(checks._transfer(Device("cpu"), {})))
    assert rates == {"pinned": 25e9, "pageable": 9e9}
    assert (rows["pinned_rate"]["detail"], rows["pinnable"]["value"]) == ("80% of the link", 1)
