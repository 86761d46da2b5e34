"""The demo model in several files, as ComfyUI's users have it, and Gemma as one file."""

import io
import json
import shutil

import gguf
import pytest
import sentencepiece
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.checkpoint import configs
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.modules import build
from ltxchain.checkpoint.skeletons import PROJECTION_WEIGHT, translate
from ltxchain.checkpoint.tokenizer import Tokenizer
from tests.support.checkpoints import DEMO, character_tokenizer, checkpoint_of, edited_demo
from tests.support.outputs import RED, SMALL, same

GEMMA = DEMO.parent / "gemma"
COMPONENTS = "transformer", "connectors", "vae", "audio_vae", "vocoder", "upsampler", "gemma"
PATHS = {
    "model": "diffusion_models/transformer.safetensors",
    "video_vae": "vae/one.safetensors",
    "audio_vae": "vae/two.safetensors",
    "text_projection": "text_encoders/three.safetensors",
    "text_encoder": "text_encoders/four.safetensors",
    "upsampler": "latent_upscale_models/five.safetensors",
}


def as_tensor(content):
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def write_one_file_gemma(path, **more):
    tensors = {name.removeprefix("language_model."): t for name, t in load_file(GEMMA / "model.safetensors").items()}
    save_file(tensors | {"vision_model.post_layernorm.weight": torch.ones(2)} | more, path)
    shutil.copy(GEMMA / "config.json", path.parent)
    return str(path)


@pytest.fixture
def models(tmp_path):
    """ComfyUI's folders, with names that tell nothing. Each file's config has only its own sections."""
    with safe_open(DEMO, "pt") as file:
        config = json.loads(file.metadata()["config"])
    tensors, folder = load_file(DEMO), tmp_path / "models"
    for path in PATHS.values():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    for argument, prefixes, sections in [
        ("model", "model.", ["transformer"]),
        ("video_vae", "vae.", ["vae"]),
        ("audio_vae", ("audio_vae.", "vocoder."), ["audio_vae", "vocoder"]),
        ("text_projection", "text_embedding_projection.", []),
    ]:
        part = {name.removeprefix("vae."): tensor for name, tensor in tensors.items() if name.startswith(prefixes)}
        metadata = {"config": json.dumps({section: config[section] for section in sections})}
        save_file(part, folder / PATHS[argument], metadata if sections else None)
    write_one_file_gemma(folder / PATHS["text_encoder"])
    shutil.copy(GEMMA / "tokenizer.json", folder / "text_encoders")
    shutil.copy(DEMO.with_name("upsampler.safetensors"), folder / PATHS["upsampler"])
    return folder


def opened(models, **named):
    checkpoint = checkpoint_of(str(models / PATHS["model"]), **{key: str(path) for key, path in named.items()})
    checkpoint.files_for(COMPONENTS)
    return checkpoint


@pytest.mark.slow
def test_split_files_are_found_and_give_the_frames_of_one_file(models, demo, tmp_path):
    with ltxchain.load(models / PATHS["model"], device="cpu") as split:
        video = split.txt2vid(RED, tmp_path / "a.mkv", frames=33, **SMALL)
    assert same(video, demo.txt2vid(RED, tmp_path / "b.mkv", frames=33, **SMALL))


def test_what_was_taken_is_said_and_other_models_files_are_passed_over(models):
    save_file({"decoder.conv_in.weight": torch.ones(1)}, models / "vae" / "flux.safetensors")
    save_file({"a.qweight": torch.ones(1)}, models / "text_encoders" / "awq.safetensors")
    (models / "vae" / "unfinished.safetensors").write_bytes(DEMO.read_bytes()[:100])
    (models / "vae" / "link.safetensors").symlink_to("one.safetensors")
    (models / "vae" / "dead.safetensors").symlink_to("nothing")
    shutil.copy(DEMO, models / "diffusion_models" / "whole.safetensors")
    with safe_open(models / PATHS["upsampler"], "pt") as file:
        temporal = json.loads(file.metadata()["config"]) | {"temporal_upsample": True}
    tensors = load_file(models / PATHS["upsampler"])
    save_file(tensors, models / "latent_upscale_models" / "temporal.safetensors", {"config": json.dumps(temporal)})
    notices = "\n".join(opened(models).notices).replace("link.", "one.")
    assert notices.count("Took the") == 5 and all(path in notices for path in list(PATHS.values())[1:])


@pytest.mark.parametrize("argument", list(PATHS)[1:])
def test_with_none_or_several_the_flag_is_named(models, tmp_path, argument):
    flag, path = "--" + argument.replace("_", "-"), models / PATHS[argument]
    twin = shutil.copy(path, path.with_name("twin.safetensors"))
    with pytest.raises(ltxchain.InputError, match=f"Several files .*twin.* {flag}") as refusal:
        opened(models)
    assert refusal.value.argument == argument
    twin.rename(twin := twin.with_suffix(".bin"))
    path.unlink()
    with pytest.raises(ltxchain.InputError, match=f"holds no .* {flag}"):
        opened(models)
    assert twin in [file.path for file in opened(models, **{argument: twin}).files_for(COMPONENTS)]


def test_a_part_has_its_own_fingerprint_and_may_replace_that_of_a_whole_file(models):
    whole, mixed = checkpoint_of("demo"), checkpoint_of("demo", video_vae=str(models / PATHS["video_vae"]))
    assert [name for name in COMPONENTS if whole[name].fingerprint != mixed[name].fingerprint] == ["vae"]


def test_a_file_under_the_wrong_flag_is_told_for_what_it_is(models):
    for argument in list(PATHS)[1:]:
        with pytest.raises(ltxchain.InputError, match=f"not a model. Give it as --{argument.replace('_', '-')}"):
            checkpoint_of(str(models / PATHS[argument]))
    with pytest.raises(ltxchain.InputError, match="holds no video VAE"):
        opened(models, video_vae=models / PATHS["audio_vae"])


def test_a_whole_file_takes_parts_nearby_in_place_of_a_download(models, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    whole = edited_demo(models / PATHS["model"], lambda _, m: [m.pop("upsampler"), m.pop("text_encoder")])
    assert [file.path for file in checkpoint_of(str(whole)).files_for(["gemma", "upsampler"])] == [
        models / PATHS["text_encoder"],
        models / PATHS["upsampler"],
    ]
    # Whoever has Lightricks' file has rendered with it, and keeps the same film.
    cached = tmp_path / "hub/models--Lightricks--LTX-2.3/snapshots/a/ltx-2.3-spatial-upscaler-x2-1.1.safetensors"
    cached.parent.mkdir(parents=True)
    shutil.copy(models / PATHS["upsampler"], cached)
    assert checkpoint_of(str(whole))["upsampler"].files[0].path == cached


@pytest.fixture(scope="module")
def pieces():
    """A small tokenizer with the settings of Gemma's."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([RED, "a green ball bounces on the white floor"] * 9),
        model_writer=model,
        model_type="bpe",
        vocab_size=310,
        byte_fallback=True,
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        user_defined_symbols=["\u2581\u2581", "\n"],
        **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "bos_piece": "<bos>", "minloglevel": 2},
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def test_the_tokenizer_inside_gemma_is_used_unless_one_is_beside_it(tmp_path, pieces):
    path = write_one_file_gemma(tmp_path / "g.safetensors", spiece_model=as_tensor(pieces.serialized_model_proto()))
    inside = checkpoint_of("demo", path)
    assert inside.can_tokenize_offline and inside.tokenize(f" {RED} ") == [2, *pieces.encode(RED)]
    character_tokenizer().save(str(tmp_path / "tokenizer.json"))
    assert checkpoint_of("demo", path).tokenize("ab") == [2, 72, 73]


def test_gemma_with_no_config_is_taken_for_the_published_one(tmp_path):
    path = write_one_file_gemma(tmp_path / "g.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "t5"}))
    with pytest.raises(ltxchain.InputError, match="taken for the 12B Gemma, which has 48 layers of width 3840"):
        checkpoint_of("demo", path)["gemma"]


def test_the_vocabulary_of_a_gguf_file_tokenizes_as_its_source_did(tmp_path, pieces):
    tokens, kinds = [], []
    for number in range(len(pieces)):
        piece = pieces.id_to_piece(number)
        is_added = piece in ("\u2581\u2581", "\n")
        is_control = pieces.is_control(number) or pieces.is_unknown(number)
        tokens.append(piece.replace("\u2581", " ") if is_added else piece)
        kinds.append(4 if is_added else 3 if is_control else 6 if pieces.is_byte(number) else 1)
    writer = gguf.GGUFWriter(tmp_path / "g.gguf", "gemma3")
    writer.add_token_list(tokens)
    writer.add_token_scores([pieces.get_score(number) for number in range(len(pieces))])
    writer.add_token_types(kinds)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    tokenizer = Tokenizer.from_gguf(tmp_path / "g.gguf")
    for prompt in (RED, "the  white   floor\nbounces", "caf\u00e9 \U0001f600 \uff21"):
        assert tokenizer.tokenize(prompt) == [2, *pieces.encode(prompt)]


def test_embeddings_are_tied_to_the_models_own_file(models):
    whole, mixed = checkpoint_of("demo"), checkpoint_of("demo", text_projection=str(models / PATHS["text_projection"]))
    assert whole["connectors"].fingerprint != mixed["connectors"].fingerprint
    assert whole["connectors"].fingerprint == whole.embeddings_fingerprint == mixed.embeddings_fingerprint
    assert opened(models).embeddings_fingerprint != whole.embeddings_fingerprint


def test_smaller_gemmas_and_the_upscaler_of_2_0_are_passed_over(models):
    encoders = models / "text_encoders"
    save_file({"model.layers.0.pre_feedforward_layernorm.weight": torch.ones(2304)}, encoders / "gemma_2b.safetensors")
    folder = shutil.copytree(GEMMA, encoders / "gemma-4b")
    (folder / "config.json").write_text(json.dumps({"text_config": {"model_type": "gemma3_text", "hidden_size": 2560}}))
    with safe_open(models / PATHS["upsampler"], "pt") as file:
        config = json.loads(file.metadata()["config"]) | {"rational_resampler": True}
    older = build("upsampler", configs.upsampler(config)).state_dict()
    save_file(older, old_path := models / "latent_upscale_models/old.safetensors", {"config": json.dumps(config)})
    assert opened(models, upsampler=old_path)["upsampler"].files[0].path == old_path
    taken = [file.path for file in opened(models).files_for(["gemma", "upsampler"])]
    assert taken == [models / PATHS["text_encoder"], models / PATHS["upsampler"]]


def test_the_projections_config_does_not_stand_in_for_the_transformers(tmp_path):
    save_file({"patchify_proj.weight": torch.ones(1)}, tmp_path / "model")
    partial = {"config": json.dumps({"transformer": {"caption_channels": 3840}})}
    save_file({PROJECTION_WEIGHT: torch.ones(1, 49 * 3840)}, tmp_path / "projection", partial)
    config = translate("connectors", *(TensorFile(tmp_path / name, name) for name in ("model", "projection")))
    assert (config["video_hidden_dim"], config["text_proj_in_factor"]) == (4096, 49)
