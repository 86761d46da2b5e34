"""The quantised files that people already have: they decode as their makers' libraries do, and they render."""

import json
import zipfile
from dataclasses import dataclass

import gguf
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.checkpoint.formats import gguf_file
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.sources.hub import HubFile
from ltxchain.kernels.precision import INT8
from ltxchain.memory.staging import HostMemory
from ltxchain.placement.parts import PARTS
from ltxchain.placement.weights import Weights
from tests.support import quantised_files as files
from tests.support.checkpoints import DEMO, checkpoint_of, edited_demo, write_demo_as_25
from tests.support.outputs import RED, colours, frames_of, same

WEIGHT = torch.randn(300, 768, generator=torch.Generator().manual_seed(0))  # its scales fill no whole tile
ROWS = [(0, 300), (0, 16), (120, 270), (299, 300)]


def one_layer(path, form, marking="tensor", edit=lambda tensors: None):
    tensors, metadata = {"layer.weight": WEIGHT}, {}
    true = files.quantise(tensors, metadata, form, marking, chosen=lambda *_: True)
    edit(tensors)
    save_file(tensors, path, metadata or None)
    return path, true["layer.weight"]


def render(folder, name="a", **options):
    return ltxchain.txt2vid(RED, folder / f"{name}.mkv", frames=9, size="64x64", stages=1, device="cpu", **options)


@pytest.mark.parametrize("marking", ["tensor", "metadata"])
@pytest.mark.parametrize("form", files.FORMS)
def test_any_rows_decode_as_in_comfy_kitchen(tmp_path, form, marking):
    path, true = one_layer(tmp_path / "f", form, marking)
    (stored,) = TensorFile(path, "model").tensors.values()
    assert stored.shape == WEIGHT.shape
    assert (true - WEIGHT).norm() < 0.11 * WEIGHT.norm()
    # The rotation is a sum, whose order depends on how many rows there are.
    tolerance = 2e-6 if form == "convrot" else 0
    for start, stop in ROWS:
        torch.testing.assert_close(stored.float_rows(start, stop), true[start:stop], rtol=0, atol=tolerance)


@pytest.mark.parametrize("form", ["fp8", "mxfp8", "nvfp4"])
def test_a_form_that_its_tensors_show_needs_no_marker(tmp_path, form):
    path, true = one_layer(tmp_path / "f", form, marking=None)
    assert torch.equal(TensorFile(path, "model").tensors["layer.weight"].read(), true)


@pytest.mark.parametrize(
    ("form", "marker"), [("convrot", {"convrot": True, "convrot_groupsize": 256}), ("int8-rows", {"convrot": False})]
)
def test_int8_whose_marker_states_only_the_rotation_is_decoded(tmp_path, form, marker):
    stated = {"layer.comfy_quant": torch.tensor(list(json.dumps(marker).encode()), dtype=torch.uint8)}
    path, _ = one_layer(tmp_path / "f", form, edit=lambda tensors: tensors.update(stated))
    with_format, _ = one_layer(tmp_path / "g", form)
    assert torch.equal(*(TensorFile(file, "model").tensors["layer.weight"].read() for file in (path, with_format)))


def test_a_gguf_that_dropped_leading_ones_has_the_same_weights(tmp_path):
    parts = {name: str(path) for name, path in write_demo_as_25(tmp_path).items()}
    with safe_open(parts["model"], "pt") as file:
        metadata = file.metadata()
    true = load_file(parts["model"])
    flat = {name: (t.float().squeeze(0).numpy(), gguf.GGMLQuantizationType.F32) for name, t in true.items()}
    model = files.write_gguf(tmp_path / "model.gguf", "ltxv", flat, metadata)
    marker = checkpoint_of(**parts | {"model": str(model)})["transformer"].tensors["keyframes_abs_pos_embedding"]
    assert marker.shape == (1, 128) and torch.equal(marker.read(), true[marker.name])


@pytest.mark.parametrize("name", "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_XS".split())  # noqa: SIM905
@pytest.mark.parametrize("shape", [(300, 768), (2400, 96)])
def test_any_rows_decode_as_in_gguf(tmp_path, name, shape):
    kind = gguf.GGMLQuantizationType[name]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    # With this bit clear in every byte, no 16-bit scale is infinite.
    blocks = np.random.default_rng(0).integers(0, 256, (300, 768 // block_values * block_bytes), np.uint8) & 0xBF
    reshaped = {} if shape == (300, 768) else {"comfy.gguf.orig_shape.layer.weight": list(shape)}
    path = files.write_gguf(tmp_path / "f", "pig", {"layer.weight": (blocks, kind)}, arrays=reshaped)
    true = torch.from_numpy(gguf.dequantize(gguf.GGUFReader(path).tensors[0].data, kind)).view(shape)
    stored = TensorFile(path, "model").tensors[f"{files.PREFIX}layer.weight"]
    assert stored.shape == shape and true.std() > 0
    for start, stop in ROWS:
        assert torch.equal(stored.float_rows(start, stop), true[start:stop])


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cast", "fp8-e5m2", "old-fp8", "int8-rows", "convrot", "mxfp8", "nvfp4"])
def test_the_demo_model_and_its_gemma_render_in_each_form(tmp_path, form):
    model = files.quantised_demo(tmp_path / "model.safetensors", form, "metadata")
    gemma = files.quantised_gemma(tmp_path / "gemma", form)
    best = checkpoint_of(str(model))["transformer"].suited_precisions[0]
    assert best == {"cast": "bf16", "old-fp8": "fp8"}.get(form, "int8")
    # The others take fp32, since bf16 arithmetic is slow on most CPUs.
    precision = best if form == "convrot" else "fp32"
    video = render(tmp_path, model=model, text_encoder=gemma, precision=precision)
    assert np.mean(colours(frames_of(video)) == "red") > 0.7


@pytest.mark.slow
def test_gguf_files_give_the_frames_of_their_decoded_weights(tmp_path):
    true = files.gguf_demo(tmp_path / "model.gguf")
    plain = edited_demo(tmp_path / "plain.safetensors", lambda tensors, _: tensors.update(true))
    gemma, true_gemma = files.gguf_gemma(tmp_path / "gemma", vocabulary_rows=64)
    save_file(true_gemma, gemma.with_suffix(".safetensors"))
    rest = {"video_vae": DEMO, "audio_vae": DEMO, "text_projection": DEMO, "precision": "fp32"}
    video = render(tmp_path, model=tmp_path / "model.gguf", text_encoder=gemma, **rest)
    assert same(video, render(tmp_path, "b", model=plain, text_encoder=gemma.with_suffix(".safetensors"), **rest))
    assert np.mean(colours(frames_of(video)) == "red") > 0.7


def test_a_vocabulary_that_was_cut_serves_the_tokens_that_it_has(tmp_path):
    gemma, true = files.gguf_gemma(tmp_path / "gemma", vocabulary_rows=40)
    vocabulary = checkpoint_of("demo", text_encoder=str(gemma))["gemma"].tensors["embed_tokens.weight"]
    assert torch.equal(vocabulary.rows_at([39, 2, 2]), true["model.embed_tokens.weight"][[39, 2, 2]])
    with pytest.raises(ltxchain.InputError, match=r"has 40 rows .* row 40 is needed"):
        vocabulary.rows_at([40])


def test_a_ggufs_long_arrays_are_read_only_when_asked_for(tmp_path):
    gemma, _ = files.gguf_gemma(tmp_path / "gemma", vocabulary_rows=40)
    tokens, scores = gguf_file.read_arrays(gemma, ["tokenizer.ggml.tokens", "tokenizer.ggml.scores"])
    assert (tokens[49], scores) == ("t49", [0.5] * 50)
    assert TensorFile(gemma, "text_encoder").metadata == {"general.architecture": "gemma3"}


def test_rotated_int8_is_used_as_it_is(tmp_path):
    component = checkpoint_of(str(files.quantised_demo(tmp_path / "m.safetensors", "convrot")))["transformer"]
    weights = Weights(component, INT8)
    assert weights.cache_bytes(mapped=False) == 0 and not weights.needs_preparing(mapped=False)
    weights.stage(weights.units(PARTS["transformer"])[1], "mapped", HostMemory())
    for path in ("transformer_blocks.0.attn1.to_q", "transformer_blocks.0.ff.net.2"):  # groups of 64 and of 256
        layer, stored = weights.network.get_submodule(path), component.tensors[f"{path}.weight"]
        assert torch.equal(layer.weight, stored.form.values.read())
        x = WEIGHT[:40, : layer.in_features]
        expected = x @ stored.read().T + layer.bias
        assert (layer(x.bfloat16()) - expected).norm() < 0.015 * expected.norm()


def test_markers_that_arrive_with_a_download_are_heeded(tmp_path):
    path, true = one_layer(tmp_path / "f", "int8-rows")

    @dataclass(frozen=True)
    class OnTheHub(HubFile):
        def cached(self):
            return None

        def header(self):
            content = path.read_bytes()
            return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])

        def download(self, advance):
            return path

    file = TensorFile(OnTheHub("owner/repo", "f"), "model")
    stored = file.tensors["layer.weight"]
    assert stored.form.rotation_group == 256
    file.fetch(lambda _: None)
    assert torch.equal(stored.read(), true)


def put(key, tensor):
    return lambda tensors: tensors.update({f"layer.{key}": tensor})


def mark(**marker):
    return put("comfy_quant", files.marker_tensor(marker))


@pytest.mark.parametrize(
    ("form", "edit", "message"),
    [
        ("fp8", put("weight_scale", torch.ones(768)), r"scale 'layer.weight_scale' as torch.float32 \(768,\)"),
        ("fp8", put("weight_scale", torch.ones((), dtype=torch.int32)), "as torch.int32"),
        ("fp8", lambda tensors: tensors.pop("layer.weight_scale"), "lacks the weight_scale of 'layer'"),
        ("int8-rows", put("weight_scale", torch.ones(1, 768)), r"calls for .* \(300, 1\)"),
        ("int8-rows", lambda tensors: tensors.pop("layer.comfy_quant"), "no marker that says how"),
        ("convrot", mark(format="int8_tensorwise", convrot=True, convrot_groupsize=128), "groups of 128"),
        ("mxfp8", put("weight_scale", torch.ones(300, 24, dtype=torch.uint8)), r"calls for .* \(384, 24\)"),
        ("nvfp4", put("weight_scale", torch.ones(384, 48)), "calls for torch.float8_e4m3fn"),
        ("nvfp4", lambda tensors: tensors.pop("layer.weight_scale_2"), "lacks the weight_scale_2"),
        ("nvfp4", mark(format="mxfp8"), "as mxfp8, but has it as torch.uint8"),
        ("int8", put("comfy_quant", torch.ones(3, dtype=torch.uint8)), "unreadable quantisation marker"),
        ("int8", mark(format="convrot_w4a4"), "quantised as 'convrot_w4a4'.* Get the bf16"),
        ("int8", mark(format="asym_w4a8_int8"), "quantised as 'asym_w4a8_int8'.* Get the bf16"),
        ("nvfp4", put("pre_quant_scale", torch.ones(768)), "pre_quant_scale.* Get the bf16"),
        ("cast", put("weight._data", torch.ones(1)), "quanto.* Get the bf16"),
        ("cast", put("weight.quant_state.bitsandbytes__nf4", torch.ones(1)), "bitsandbytes.* Get the bf16"),
        ("cast", put("other", torch.ones(1, dtype=torch.complex64)), "dtype 'C64'.* Get the bf16"),
    ],
)
def test_a_wrong_scale_or_another_scheme_is_refused_on_opening(tmp_path, form, edit, message):
    with pytest.raises(ltxchain.InputError, match=message) as refusal:
        checkpoint_of(str(one_layer(tmp_path / "f.safetensors", form, edit=edit)[0]))
    assert refusal.value.argument == "model"


def old_pickle(path):
    torch.save({"a": WEIGHT[0]}, path, _use_new_zipfile_serialization=False)


def diffusers_folder(path):
    path.mkdir()
    (path / "model_index.json").write_text("{}")


def gguf_of(architecture, name, kind):
    kind = gguf.GGMLQuantizationType[kind]
    blocks = np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    return lambda path: files.write_gguf(path, architecture, {name: (blocks, kind)})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: torch.save({"a": WEIGHT[0]}, path), "pickle.* Get the .safetensors"),
        (old_pickle, "pickle.* Get the .safetensors"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a safetensors file"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"),
        (lambda path: path.write_text("<!DOCTYPE html><title>Log in</title>"), "web page"),
        (diffusers_folder, "diffusers folder.*'ltx-2.3'"),
        (lambda path: save_file({"av_cross_attn_video_scale_shift.linear.weight": WEIGHT}, path), "diffusers' layout"),
        (gguf_of("llama", "token_embd.weight", "Q8_0"), "GGUF of a 'llama' model.* get a GGUF of Gemma 3"),
        (gguf_of("ltxv", "layer.weight", "Q8_K"), "GGUF type Q8_K.* Get its Q8_0"),
    ],
)
def test_a_file_of_another_kind_is_refused_by_its_name(tmp_path, write, message):
    write(tmp_path / "weights")
    with pytest.raises(ltxchain.InputError, match=message) as refusal:
        checkpoint_of(str(tmp_path / "weights"))
    assert "cut short" not in str(refusal.value)


def test_a_gguf_that_ends_anywhere_early_is_called_so(tmp_path):
    whole = gguf_of("ltxv", "layer.weight", "Q4_K")(tmp_path / "whole").read_bytes()
    for kept in range(4, len(whole) - 32, 7):
        (tmp_path / "cut").write_bytes(whole[:kept])
        with pytest.raises(ltxchain.InputError, match=r"cut short|truncated"):
            TensorFile(tmp_path / "cut", "model")
