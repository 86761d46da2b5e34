"""Every byte that shapes the picture is known, and none is read twice for that."""

import hashlib
import json
import os
import shutil

import pytest
import torch
from safetensors.torch import save_file

import ltxchain
from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.checkpoint.formats import digest
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.kernels.precision import INT8
from ltxchain.placement.weights import Weights
from ltxchain.work.sources import SOURCES
from tests.support.checkpoints import DEMO, checkpoint_of
from tests.support.outputs import RED, reused, same

pytestmark = pytest.mark.usefixtures("two_steps")

TRACK = ltxchain.Track(size="64x64", shots=[{"prompt": RED, "frames": 9}])
IN_THE_TRANSFORMER = "model.diffusion_model.transformer_blocks.1.ff.net.2.weight"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(DEMO.parent, tmp_path / "model") / DEMO.name


@pytest.fixture
def hashed(monkeypatch):
    """The size of each read that was made for a digest."""
    sizes, hash_range = [], digest.Digest._hash
    monkeypatch.setattr(digest.Digest, "_hash", lambda *given: sizes.append(hash_range(*given)) or sizes[-1])
    return sizes


def make_hole(path, part=IN_THE_TRANSFORMER):
    """In the largest tensor with that in its name, and away from the fingerprint's sample."""
    file = TensorFile(path, "model")
    tensor = max((stored for name, stored in file.stored.items() if part in name), key=lambda stored: stored.nbytes)
    fingerprint = file.fingerprint
    with path.open("r+b") as opened:
        opened.seek(file.data_start + tensor.offset)
        opened.write(bytes(min(4096, tensor.nbytes // 4)))
    assert TensorFile(path, "model").fingerprint == fingerprint


def repair(model, name=DEMO.name):
    """As `cp -p` would if the copies had the same time."""
    path = model.parent / name
    before = path.stat()
    shutil.copyfile(DEMO.parent / name, path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def render(model, output, work, **options):
    """Also checks that the plan says what the render then does, and writes nothing."""

    def listing():
        return {path: path.stat().st_mtime_ns for path in work.glob("*")}

    with ltxchain.load(model, device="cpu", **options) as pipe:
        before = listing()
        plan = pipe.plan(TRACK, output=output, work=work)
        assert listing() == before
        video = pipe.render(TRACK, output, work=work, progress=False)
    assert [shot["reused"] for shot in plan.shots] == reused(video)
    return video


@pytest.fixture(scope="module")
def sound(two_steps, tmp_path_factory):
    """The film of undamaged files in an empty folder."""
    folder = tmp_path_factory.mktemp("sound")
    return render("demo", folder / "sound.mkv", folder / "work")


def test_a_digest_is_of_every_block_however_the_file_was_read(model, hashed):
    content = model.read_bytes()
    blocks = (hashlib.sha256(content[start : start + 2**20]).digest() for start in range(0, len(content), 2**20))
    file = TensorFile(model, "model")
    file.digest.follow_reads()
    for name in sorted(file.stored, reverse=True)[::2]:
        file.stored[name].read()
    assert sum(hashed) > 0
    assert file.digest.value() == hashlib.sha256(b"".join(blocks)).hexdigest()
    assert sum(hashed) == len(content)


@pytest.mark.parametrize("note", [None, b"", b"[]", b'{"stamp": [], "digest": 1}'])
def test_a_file_is_known_again_unless_the_note_of_it_is_damaged(model, cache, hashed, note):
    first = TensorFile(model, "model").digest.value()
    if note is not None:
        (path,) = (cache / "digests").iterdir()
        path.write_bytes(note)
    hashed.clear()
    assert TensorFile(model, "model").digest.value() == first
    assert sum(hashed) == (0 if note is None else model.stat().st_size)


def test_a_cache_that_cannot_keep_a_large_files_digest_is_named(model, cache, monkeypatch):
    cache.write_text("not a folder")
    monkeypatch.setattr(digest, "NOTICEABLE_BYTES", 1)
    with pytest.warns(LtxchainWarning, match="read whole at every start"):
        TensorFile(model, "model").digest.value()


@pytest.mark.slow
def test_converted_weights_are_kept_apart_by_every_byte_and_older_ones_are_taken_over(model, cache):
    def converted():
        weights = Weights(checkpoint_of(str(model))["transformer"], INT8)
        needed = weights.cache_bytes(mapped=False)
        weights.prepare(lambda _: None)
        return bool(needed), weights._cache.path

    make_hole(model)
    _, damaged = converted()
    damaged.with_suffix(".origin").unlink()  # as ltxchain 0.1 left it
    assert converted() == (False, damaged)
    repair(model)
    was_converted, repaired = converted()
    assert was_converted and repaired.read_bytes() != damaged.read_bytes()
    assert converted() == (False, repaired)


def test_weights_that_change_while_they_are_converted_are_not_kept(model, cache):
    weights = Weights(checkpoint_of(str(model))["transformer"], INT8)
    with pytest.raises(InputError, match="has changed since the model was loaded"):
        weights.prepare(lambda _: os.utime(model, ns=(1, 1)))
    assert not [*cache.glob("*.safetensors"), *cache.glob("*.partial"), *cache.glob("*.origin")]


def test_a_process_that_loses_a_name_to_another_copy_converts_its_own(model, cache, monkeypatch):
    make_hole(model)
    damaged = Weights(checkpoint_of(str(model))["transformer"], INT8)
    sound = Weights(checkpoint_of("demo")["transformer"], INT8)
    chosen = [sound._cache_file()]  # before the other has written anything
    damaged.prepare(lambda _: None)
    choose = sound._cache_file
    monkeypatch.setattr(sound, "_cache_file", lambda: chosen.pop() if chosen else choose())
    sound.prepare(lambda _: None)
    assert sound._cache.path.read_bytes() != damaged._cache.path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "part"),
    [
        (DEMO.name, IN_THE_TRANSFORMER),
        (DEMO.name, "vae.decoder.up_blocks"),
        ("upsampler.safetensors", "conv"),
        ("gemma/model.safetensors", "mlp"),
    ],
)
def test_a_repaired_file_gives_the_film_of_an_empty_folder(tmp_path, model, sound, name, part):
    make_hole(model.parent / name, part)
    damaged = render(model, tmp_path / "damaged.mkv", tmp_path / "work")
    repair(model, name)
    repaired = render(model, tmp_path / "repaired.mkv", tmp_path / "work")
    assert not same(repaired, damaged)
    assert same(repaired, sound)
    assert reused(render("demo", tmp_path / "again.mkv", tmp_path / "work")) == [True]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tokenizer.json", "config.json"])
def test_gemmas_tokenizer_and_config_count(tmp_path, model, sound, name):
    path = model.parent / "gemma" / name
    content = json.loads(path.read_text())
    if name == "config.json":
        content.get("text_config", content)["rms_norm_eps"] = 0.5
    else:
        words = content["model"]["vocab"]
        words["red"], words["blue"] = words["blue"], words["red"]
    path.write_text(json.dumps(content))
    render(model, tmp_path / "wrong.mkv", tmp_path / "work")
    repair(model, f"gemma/{name}")
    corrected = render(model, tmp_path / "corrected.mkv", tmp_path / "work")
    assert reused(corrected) == [False] and same(corrected, sound)


@pytest.mark.slow
def test_a_folder_serves_another_copy_on_another_machine_unless_its_record_is_damaged(tmp_path, model, cache):
    work = tmp_path / "work"
    render(model, tmp_path / "a.mkv", work)
    shutil.rmtree(cache)
    assert reused(render("demo", tmp_path / "b.mkv", work)) == [True]
    (work / SOURCES).write_text("{")
    with pytest.warns(LtxchainWarning, match="is damaged"):
        assert reused(render("demo", tmp_path / "c.mkv", work)) == [False]
    assert reused(render(model, tmp_path / "d.mkv", work)) == [True]


@pytest.mark.slow
def test_prompts_stored_before_the_first_chunk_are_not_taken_for_a_repaired_files(tmp_path, model, sound):
    def stop(label, done, total):
        if label == "Denoising" and done:
            raise KeyboardInterrupt

    make_hole(model, "video_aggregate_embed.weight")
    with ltxchain.load(model, device="cpu") as pipe, pytest.raises(KeyboardInterrupt):
        pipe.render(TRACK, tmp_path / "a.mkv", work=tmp_path / "work", progress=stop)
    assert list((tmp_path / "work").glob("*.safetensors"))
    repair(model)
    repaired = render(model, tmp_path / "a.mkv", tmp_path / "work")
    assert same(repaired, sound)


@pytest.mark.slow
def test_embeddings_saved_with_a_damaged_copy_are_refused(tmp_path, model):
    def use(pipe):
        embeds = tmp_path / "embeds.safetensors"
        return pipe.txt2vid(output=tmp_path / "a.mkv", connector_embeds=embeds, size="64x64", frames=9, progress=False)

    make_hole(model, "video_aggregate_embed.weight")
    with ltxchain.load(model, device="cpu") as pipe:
        pipe.encode(RED, progress=False).save(tmp_path / "embeds.safetensors")
        assert use(pipe).frames == 9
    repair(model)
    with ltxchain.load(model, device="cpu") as pipe, pytest.raises(InputError, match="some bytes differ"):
        use(pipe)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before loading", "between renders", "during a render"])
def test_a_lora_that_is_saved_again_under_an_open_pipeline_is_an_error(tmp_path, when):
    def save(value):
        factors = {"lora_A": torch.full((2, 128), value), "lora_B": torch.full((128, 2), 0.01)}
        save_file({f"diffusion_model.transformer_blocks.0.attn1.to_q.{k}.weight": v for k, v in factors.items()}, lora)

    def save_meanwhile(label, done, total):
        if when == "during a render" and label == "Denoising" and done:
            save(0.2)

    lora, work = tmp_path / "lora.safetensors", tmp_path / "work"
    save(0.1)
    with ltxchain.load("demo", device="cpu", lora=lora) as pipe:
        if when == "between renders":
            pipe.render(TRACK, tmp_path / "a.mkv", progress=False)
            save(0.1)  # the same bytes are no change
            assert reused(pipe.render(TRACK, tmp_path / "a.mkv", progress=False)) == [True]
        if when != "during a render":
            save(0.2)
        with pytest.raises(InputError, match=r"lora\.safetensors' has changed since the model was loaded"):
            pipe.render(TRACK, tmp_path / "b.mkv", work=work, progress=save_meanwhile)
    assert len(list(work.glob("*.safetensors"))) == (when == "during a render")  # the prompt, and no chunk


@pytest.mark.slow
def test_a_first_start_hashes_each_byte_once_and_a_later_one_none(tmp_path, model, hashed, monkeypatch):
    monkeypatch.setattr("ltxchain.placement.slabs._THREADS", 1)  # two threads may both hash a block that they share
    sizes = sum(path.stat().st_size for path in model.parent.glob("**/*.safetensors") if "lora" not in path.name)
    render(model, tmp_path / "a.mkv", tmp_path / "first")
    assert sizes <= sum(hashed) < sizes + 2 * 2**20
    hashed.clear()
    render(model, tmp_path / "b.mkv", tmp_path / "later")
    assert not hashed
