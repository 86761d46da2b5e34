"""Converting weights in slabs, what that takes of the disk and the RAM, and damage to the result."""

import json
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from ltxchain.base.errors import LtxchainWarning
from ltxchain.checkpoint.component import Component
from ltxchain.checkpoint.formats.checksum import Checksum
from ltxchain.checkpoint.formats.stored import CPU
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.lora import LoraFile
from ltxchain.kernels.precision import BF16, FP8, FP32, INT8, INT8_WEIGHTS, NF4
from ltxchain.memory.staging import HostMemory
from ltxchain.placement import slabs
from ltxchain.placement.conversion import convert
from ltxchain.placement.parts import PARTS
from ltxchain.placement.weights import Weights
from tests.support import second_device
from tests.support.checkpoints import checkpoint_of, write_sparse

A_WEIGHT = "transformer_blocks.1.ff.net.2.weight"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def transformer():
    return checkpoint_of("demo")["transformer"]


def loaded(weights, tier="pageable"):
    if weights.needs_preparing(mapped=tier == "mapped"):
        weights.prepare(lambda _: None)
    for unit in weights.units(PARTS["transformer"]):
        weights.stage(unit, tier, HostMemory())
    return {name: tensor.float().clone() for name, tensor in weights.network.state_dict().items()}


def overwrite(path, position, content):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(content)


@pytest.mark.parametrize("precision", [INT8_WEIGHTS, FP8, NF4], ids=lambda precision: precision.name)
def test_slabs_give_what_the_whole_tensor_does(transformer, monkeypatch, precision):
    monkeypatch.setattr(slabs, "SLAB_VALUES", 48 * 512)
    weights = Weights(transformer, precision)
    got = loaded(weights)
    layer = weights.network.get_submodule(A_WEIGHT.removesuffix(".weight"))
    values, scales = layer.quantise(transformer.tensors[A_WEIGHT].read().float())
    assert len(slabs.slabs(transformer.tensors[A_WEIGHT].shape, CPU)) == 3
    assert torch.equal(got[A_WEIGHT], values.float()) and torch.equal(got[f"{A_WEIGHT}_scale"], scales.float())


@pytest.mark.parametrize(("precision", "mapped"), [(INT8, False), (NF4, True), (FP32, True)])
def test_cache_bytes_is_what_preparing_then_takes(transformer, folder, precision, mapped):
    forecast = Weights(transformer, precision).cache_bytes(mapped)
    done = []
    Weights(transformer, precision).prepare(done.append)
    assert [path.stat().st_size for path in folder.glob("*.safetensors")] == [forecast]
    assert sum(done) == pytest.approx(1, abs=0.05)
    assert Weights(transformer, precision).cache_bytes(mapped) == 0
    assert Weights(transformer, FP32).cache_bytes(mapped=False) == 0


@pytest.mark.slow
def test_the_real_models_cache_is_known_from_its_header(real_files):
    real = checkpoint_of(**{name: str(path) for name, path in real_files.items()})["transformer"]
    assert round(Weights(real, INT8).cache_bytes(mapped=False) / 1e9, 1) == 18.5
    assert Weights(real, BF16).cache_bytes(mapped=True) == 0


@pytest.mark.slow
@pytest.mark.parametrize("tier", ["pageable", "mapped"])
@pytest.mark.parametrize("name", [A_WEIGHT, f"{A_WEIGHT}_scale", "checksums"])
def test_one_changed_bit_is_found_at_load_and_mended(transformer, folder, name, tier):
    expected = loaded(Weights(transformer, INT8), tier)
    (path,) = folder.glob("*.safetensors")
    sound = path.read_bytes()
    file = TensorFile(path, "precision")
    position = file.data_start + file.stored[name].offset + 9
    overwrite(path, position, bytes([sound[position] ^ 4]))
    with pytest.warns(LtxchainWarning, match="damaged"):
        torch.testing.assert_close(loaded(Weights(transformer, INT8), tier), expected, rtol=0, atol=0)
    assert path.read_bytes() == sound


@pytest.mark.parametrize("damage", ["header", "zeros", "deleted"])
def test_damage_between_two_loads_of_one_pipeline_changes_nothing(transformer, folder, damage, recwarn):
    weights = Weights(transformer, NF4)
    expected = loaded(weights)
    (path,) = folder.glob("*.safetensors")
    if damage == "deleted":
        path.unlink()
    elif damage == "header":
        overwrite(path, path.read_bytes().index(b'"data_offsets": [0') + 17, b"8")
    else:
        overwrite(path, path.stat().st_size // 2, bytes(20_000))
    torch.testing.assert_close(loaded(weights), expected, rtol=0, atol=0)
    assert any("damaged" in str(warning.message) for warning in recwarn) == (damage != "deleted")


def in_each_form(folder):
    """Three layers of random bytes, each with a LoRA and a LoKr."""
    generator = torch.Generator().manual_seed(0)

    def codes(least, most, *shape):
        return torch.randint(least, most, shape, dtype=torch.uint8, generator=generator)

    tensors = {
        "rotated.weight": codes(0, 256, 128, 256).view(torch.int8),
        "rotated.weight_scale": torch.rand(128, 1, generator=generator) / 50,
        "mxfp8.weight": codes(0, 120, 128, 256).view(torch.float8_e4m3fn),
        "mxfp8.weight_scale": codes(118, 123, 128, 8),
        "nvfp4.weight": codes(0, 256, 128, 128),
        "nvfp4.weight_scale": codes(40, 60, 128, 16),
        "nvfp4.weight_scale_2": torch.tensor(0.5),
    }
    marks = {"layers": {"rotated": {"format": "int8_tensorwise", "convrot": True}}}
    save_file(tensors, folder / "forms", {"_quantization_metadata": json.dumps(marks)})
    shapes = {"lora_up": (128, 4), "lora_down": (4, 256), "lokr_w1": (4, 4), "lokr_w2": (32, 64)}
    save_file({f"a.{role}": torch.randn(shape, generator=generator) for role, shape in shapes.items()}, folder / "l")
    adapters = LoraFile(folder / "l", 0.5).claim(["a.weight"], (128, 256))
    file = TensorFile(folder / "forms", "model")
    return Component("transformer", None, [file], file.tensors, dict.fromkeys(file.tensors, adapters))


@pytest.mark.parametrize("device", [second_device.NAME, pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", [BF16, INT8, FP8, NF4], ids=lambda precision: precision.name)
def test_a_device_converts_repeatably_and_as_the_cpu_does(folder, precision, device):
    second_device.new_ledger()
    component = in_each_form(folder)
    target = precision.layer(256, 128, False, precision.dtype) if precision.layer else precision.dtype
    targets = dict.fromkeys(component.tensors, target)
    on_cpu, first, again = (
        dict(convert(component, targets, place)) for place in (CPU, torch.device(device, 0), torch.device(device, 0))
    )
    for name, expected in on_cpu.items():
        assert first[name].is_cpu and torch.equal(first[name].float(), again[name].float())
        # Sums in another order can tip a value that lies between two levels.
        assert torch.isclose(first[name].float(), expected.float(), rtol=1e-5).float().mean() > 0.99


@settings(max_examples=40)
@given(st.lists(st.integers(0, 20_000), max_size=4), st.integers(0, 19_999))
def test_a_checksum_depends_on_every_byte_and_not_on_the_pieces(cuts, changed):
    data = torch.randint(256, (20_000,), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    pieces = Checksum()
    for piece in data.tensor_split(sorted(cuts)):
        pieces.add(piece)
    assert pieces.value == Checksum().add(data).value
    data[changed] ^= 1
    assert pieces.value != Checksum().add(data).value


CONVERT_THE_LARGEST_TENSORS = """
import re, sys, torch
from pathlib import Path
from ltxchain.checkpoint.component import Component
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.kernels.quantised import Nf4Linear
from ltxchain.placement.conversion import convert

CPU = torch.device("cpu")

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

file = TensorFile(Path(sys.argv[1]), "model")
targets = {"ff.weight": Nf4Linear(16384, 4096, False, torch.bfloat16), "projection.weight": torch.bfloat16}
before = peak()
made = sum(piece.nbytes for _, piece in convert(Component("transformer", None, [file], file.tensors, {}), targets, CPU))
print(made, peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_converting_holds_less_than_a_block(tmp_path):
    layout = {}
    for name, (rows, columns) in {"ff": (4096, 16384), "projection": (1024, 188160)}.items():
        layout[f"{name}.weight"] = torch.empty(rows, columns, dtype=torch.float8_e4m3fn, device="meta")
        layout[f"{name}.weight_scale"] = torch.empty((), device="meta")
    write_sparse(tmp_path / "large", layout)
    command = sys.executable, "-c", CONVERT_THE_LARGEST_TENSORS, os.fspath(tmp_path / "large")
    made, held = map(int, subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())
    assert made > 400e6
    assert held < 386e6  # a real block in int8; the projection alone is twice that in float32
