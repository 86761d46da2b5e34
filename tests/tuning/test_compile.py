"""The compiled block. Generating code is slow on a CPU, so most cases there stop at the traced graph."""

from functools import cache, partial

import pytest
import torch
from torch._inductor import config as inductor_config

import ltxchain
from ltxchain.kernels import quantised
from ltxchain.kernels.kernel_set import PLAIN
from ltxchain.kernels.precision import BF16, FP8, INT8
from ltxchain.kernels.quantised import QuantisedInput
from ltxchain.tuning.compiled import CompiledBlock
from ltxchain.tuning.products import random_layer
from tests.support.outputs import RED, frames_of
from tests.test_conformance import CASES, check_chain, check_velocity

pytestmark = [pytest.mark.filterwarnings("error:The transformer runs uncompiled"), pytest.mark.usefixtures("two_steps")]

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
CLIP = {"size": "64x64", "frames": 9, "stages": 1, "progress": False}


@pytest.fixture
def graphs(monkeypatch):
    """The blocks' graphs that are compiled. A CPU runs them as they were traced, and a GPU through Inductor."""
    found = []

    def backend(graph, inputs):
        if len(inputs) > 10:  # a block's, and not the one layer of a card's race
            found.append(graph)
        return torch._inductor.compile(graph, inputs) if inputs[0].is_cuda else graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    yield found
    torch.compiler.reset()


@cache
def embeds():
    with ltxchain.load("demo", device="cpu") as pipe:
        return pipe.encode(RED, progress=False)


def render(pipe, folder, **fields):
    return frames_of(pipe.txt2vid(None, folder / "clip.mkv", connector_embeds=embeds(), **CLIP | fields)).astype(float)


@pytest.fixture(params=DEVICES)
def conformance(request, conformance_files):
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ltxchain.load(**conformance_files, device=request.param, precision="fp32", compile=True) as pipe,
    ):
        yield pipe


@pytest.mark.slow
def test_generated_code_conforms(conformance):
    # One file of scalar C++ builds in a third of the time.
    scalar = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False, "cpp_wrapper": True}
    before = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    with inductor_config.patch(scalar if conformance._model.device.is_cpu else {}):
        check_velocity(conformance, "velocity_carry", CompiledBlock())
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == before + 1


@pytest.mark.slow
def test_a_chain_conforms(graphs, conformance, tmp_path, monkeypatch, whole_recipe):
    check_chain(conformance, "chain_one_stage", tmp_path, monkeypatch)
    assert 1 <= len(graphs) <= 2  # the last window has more sound


@pytest.mark.gpu
@pytest.mark.parametrize("conformance", ["cuda"], indirect=True)
@pytest.mark.parametrize("case", [name for name in CASES if name.startswith(("velocity", "chain"))])
def test_every_case_conforms(conformance, case, tmp_path, monkeypatch, whole_recipe):
    if case.startswith("chain"):
        check_chain(conformance, case, tmp_path, monkeypatch)
    else:
        check_velocity(conformance, case, CompiledBlock(), portion_tokens=1)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "int8", "fp8", "nf4"])
def test_one_graph_serves_every_streamed_block(graphs, device, precision, tmp_path):
    load = partial(ltxchain.load, "demo", device=device, precision=precision, residency="streamed")
    with load(compile=False) as pipe:
        plain = render(pipe, tmp_path)
    assert not graphs
    with load(compile=True) as pipe:
        compiled, another = render(pipe, tmp_path), render(pipe, tmp_path, seed=1)
    assert len(graphs) == 1
    assert "addcmul_(" not in graphs[0].code  # A rotation in place would keep the compiler from fusing it.
    # Even tracing changes where values are rounded. Another seed shows what a real difference is.
    assert abs(compiled - plain).mean() < abs(another - plain).mean() / 4


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_it_works_after_another_pipeline_was_closed(graphs, device, tmp_path):
    load = partial(ltxchain.load, "demo", device=device, compile=True)
    with load(residency="resident") as survivor:
        with load(residency="streamed") as closed:
            render(closed, tmp_path)
            before = render(survivor, tmp_path)
            assert len(graphs) == 1  # resident and streamed weights look alike to the compiler
        assert (render(survivor, tmp_path) == before).all()
    assert len(graphs) == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("always:The transformer runs uncompiled")
def test_with_no_compiler_it_warns_once_and_renders(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", (str(tmp_path / "no-compiler"),))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    with ltxchain.load("demo", device="cpu", compile=False) as pipe:
        plain = render(pipe, tmp_path)
    with ltxchain.load("demo", device="cpu", compile=True) as pipe:
        assert all((render(pipe, tmp_path) == plain).all() for _ in range(2))
    (message,) = [str(warning.message) for warning in recwarn if "uncompiled" in str(warning.message)]
    assert "No working C++ compiler" in message


@pytest.mark.slow
@pytest.mark.filterwarnings("always:The transformer runs uncompiled")
def test_a_compiled_block_that_is_wrong_is_passed_over(demo, tmp_path, monkeypatch, recwarn):
    def wrong(function, **_):
        def run(*arguments):
            assert torch._inductor.config.deterministic
            return [-x for x in function(*arguments)]

        return run

    monkeypatch.setattr(torch, "compile", wrong)
    with ltxchain.load("demo", device="cpu", compile=True) as pipe:
        assert (render(pipe, tmp_path) == render(demo, tmp_path)).all()
    (message,) = [str(warning.message) for warning in recwarn if "uncompiled" in str(warning.message)]
    assert "off by 200%" in message


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", [INT8, FP8], ids=["int8", "fp8"])
def test_a_shared_input_gives_each_layer_its_own_result(device, precision, monkeypatch):
    if device == "cpu":  # which can multiply in fp8, though too slowly for a render
        monkeypatch.setattr(quantised, "_multiplies_fp8", lambda _: True)
    elif precision is FP8 and not FP8.layer.multiplies_on(torch.device(device)):
        pytest.skip("this card does not multiply in fp8")
    layer, plain = (random_layer(each, 64, 32)[0].to(device) for each in (precision, BF16))
    x = torch.randn(1, 5, 4, 64, generator=torch.Generator().manual_seed(0)).bfloat16().to(device)
    shared = PLAIN.shared_input(x, layer, layer)
    assert isinstance(shared, QuantisedInput)
    assert all(torch.equal(layer(shared), layer(x)) for _ in range(2))
    assert PLAIN.shared_input(x, layer, plain) is x  # Lightricks' fp8 file leaves some layers in bf16
