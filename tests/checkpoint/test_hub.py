"""Fetching weights, from a small stand-in for the hub on this machine."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import warnings
from contextlib import nullcontext
from importlib.util import find_spec
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from filelock import FileLock
from huggingface_hub import constants, file_download, hf_api
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.checkpoint import downloads, locations, part_finder
from ltxchain.checkpoint.families import LTX_2_3, LTX_2_5
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.sources import hub_errors
from ltxchain.checkpoint.sources.hub import KNOWN_COMMITS, HubFile
from tests.support.casts import write_portrait
from tests.support.checkpoints import DEMO, checkpoint_of, write_demo_as_25
from tests.support.hub_server import etag_of, serving
from tests.support.outputs import RED, SMALL, frames_of, same

MODEL = locations.MODELS["ltx-2.3"]
UPSAMPLER = LTX_2_3.upsampler
GEMMA_CONFIG = HubFile(LTX_2_3.text_encoder, "config.json")
SIZE = DEMO.stat().st_size
FILES = {
    f"/{MODEL.repo}/resolve/main/{MODEL.name}": DEMO,
    f"/{MODEL.repo}/resolve/main/{UPSAMPLER.name}": DEMO.with_name("upsampler.safetensors"),
    **{f"/{LTX_2_3.text_encoder}/resolve/main/{path.name}": path for path in (DEMO.parent / "gemma").iterdir()},
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the demo model as 'ltx-2.3'."""
    with serving(FILES) as stand_in:
        monkeypatch.setattr(constants, "ENDPOINT", stand_in.address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", stand_in.address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(hf_api.api, "endpoint", stand_in.address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setattr(hub_errors, "LONGEST_PAUSE", 0.02)
        huggingface_hub.close_session()  # which has read the settings for proxies
        yield stand_in
        huggingface_hub.close_session()


def environment_for(hub):
    """Of a child process that uses the stand-in."""
    return os.environ | {
        "HF_ENDPOINT": hub.address,
        "HF_HUB_CACHE": constants.HF_HUB_CACHE,
        "HF_TOKEN_PATH": constants.HF_TOKEN_PATH,
        "HF_HUB_OFFLINE": "0",
    }


def kept_by_prune():
    """`hf cache prune` deletes every revision that no ref names."""
    scanned = huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE)
    assert not scanned.warnings
    return {file.file_name for repo in scanned.repos for revision in repo.refs.values() for file in revision.files}


def download(files, cache_bytes=0):
    """Returns the notices and the bytes that progress was told of."""
    notices, advances = [], []
    downloads.download(
        files, cache_bytes, notices.append, lambda *_: nullcontext(SimpleNamespace(advance=advances.append))
    )
    return notices, sum(advances)


@pytest.mark.slow
def test_generate_fetches_the_model_into_an_empty_cache_and_renders_a_chain(hub, tmp_path):
    output = tmp_path / "fetched.mkv"
    flags = [word for name, value in SMALL.items() for word in (f"--{name}", str(value))]
    command = [sys.executable, "-m", "ltxchain", "generate", RED, "-o", output, "--frames", "41", *flags, "--json"]
    settings = environment_for(hub) | {"LTXCHAIN_CACHE": str(tmp_path / "cache")}
    done = subprocess.run([*command, "--device", "cpu"], env=settings, capture_output=True, text=True)
    assert done.returncode == 0 and "Downloading" in done.stderr, done.stderr
    assert len(json.loads(done.stdout)["chunks"]) == 2 and len(hub.downloaded) == 3
    assert kept_by_prune() == {MODEL.name, UPSAMPLER.name, "config.json", "tokenizer.json", "model.safetensors"}
    bundled = ltxchain.txt2vid(RED, tmp_path / "bundled.mkv", frames=41, **SMALL, model="demo", device="cpu")
    assert len(frames_of(bundled)) == 41 and same(SimpleNamespace(path=output), bundled)


@pytest.mark.slow
def test_the_default_model_is_announced_downloaded_and_then_works_offline(hub, demo, tmp_path, monkeypatch, capfd):
    notices = []

    def note(label, _, total):
        notices.append((label, len(hub.downloaded))) if not total else None

    fetched = ltxchain.txt2vid(RED, tmp_path / "a.mkv", frames=9, **SMALL, device="cpu", progress=note)
    ((notice, downloads_before),) = [item for item in notices if item[0].startswith("Downloading")]
    assert downloads_before == 0 and len(hub.downloaded) == 3
    assert " GB to " in notice and "LTX-2 Community License" in notice and "Gemma Terms of Use" in notice
    assert capfd.readouterr().err == ""
    assert same(fetched, demo.txt2vid(RED, tmp_path / "b.mkv", frames=9, **SMALL))

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for repo in tmp_path.glob("hub/models--*"):  # as when another file is fetched after a new commit
        (repo / "refs" / "main").write_text("b" * 40)
    assert same(fetched, ltxchain.txt2vid(RED, tmp_path / "c.mkv", frames=9, **SMALL, device="cpu"))


@pytest.mark.slow
def test_2_5_is_five_downloads_and_its_tokenizer_is_read_before_them(hub, tmp_path):
    files = write_demo_as_25(tmp_path)
    hub.files = {f"/Lightricks/LTX-2.5/resolve/main/{getattr(LTX_2_5, part).name}": files[part] for part in files}
    with ltxchain.load("ltx-2.5", device="cpu") as pipe:
        with pytest.raises(ltxchain.InputError, match="2,001 tokens"):
            pipe.txt2vid("red " * 2000, tmp_path / "a.mkv", frames=9, **SMALL)
        assert not hub.downloaded
        with pytest.warns(ltxchain.LtxchainWarning, match="LTX-2.x Community License"):
            fetched = pipe.txt2vid(RED, tmp_path / "a.mkv", frames=9, **SMALL, progress=False)
    assert sorted(hub.downloaded) == sorted(hub.files)
    assert same(fetched, ltxchain.txt2vid(RED, tmp_path / "b.mkv", frames=9, **SMALL, **files, device="cpu"))


@pytest.mark.slow
@pytest.mark.usefixtures("two_steps")
@pytest.mark.filterwarnings("ignore:Downloading", "ignore:The picture")
def test_a_plan_finds_finished_work_before_a_lora_or_the_upsampler_is_downloaded(hub, tmp_path):
    hub.files = FILES | {"/some/one/resolve/main/lora.safetensors": locations.DEMO_IC_LORA}
    shots = [{"prompt": RED, "frames": 9, "join": "cut"}] * 2
    sheet = {"sheet": write_portrait(tmp_path / "sheet.png", "red")}
    track = ltxchain.Track(shots=shots, stages=1, sheet_lora="some/one/lora.safetensors", **SMALL)
    with ltxchain.load(device="cpu") as pipe:
        output = pipe.render(track, tmp_path / "a.mkv", progress=False).path
        with_sheet = pipe.plan(track.replace(shots=[shots[0], shots[1] | sheet]), output=output)
        upscaled = pipe.plan(track, output=output, upscale=2)
    assert with_sheet.download_bytes and [shot["state"] for shot in with_sheet.shots] == ["final", "changed"]
    assert upscaled.download_bytes and [shot["why"] for shot in upscaled.shots] == ["upscales the film"] * 2


@pytest.mark.slow
@pytest.mark.usefixtures("two_steps")
@pytest.mark.filterwarnings("ignore:Downloading", "ignore:The picture", "ignore:The sound")
def test_a_sheet_fetches_the_published_sheet_lora_and_not_the_voices(hub, tmp_path, monkeypatch):
    published = LTX_2_3.sheet_lora
    address = f"/{published.repo}/resolve/main/{published.name}"
    hub.files = FILES | {address: DEMO.with_name("sheet-lora.safetensors")}
    shot = {"prompt": RED, "frames": 9, "sheet": write_portrait(tmp_path / "sheet.png", "blue")}
    track = ltxchain.Track(shots=[shot], stages=1, **SMALL)
    with ltxchain.load(device="cpu") as pipe:
        with pytest.raises(ltxchain.InputError, match=r"the published one does not fit.*--sheet-lora"):
            pipe.render(track, tmp_path / "a.mkv", progress=False)
        assert not hub.downloaded
        monkeypatch.setattr(part_finder.PartFinder, "has_published_shape", True)
        pipe.render(track, tmp_path / "a.mkv", progress=False)
    assert published.cached() and not LTX_2_3.voice_lora.cached()


@pytest.mark.filterwarnings("ignore:The picture")
def test_a_film_of_titles_downloads_no_weights(hub, tmp_path):
    track = ltxchain.Track(shots=[{"title": "Interval", "frames": 3}], size="64x64")
    with ltxchain.load(device="cpu") as pipe:
        assert pipe.render(track, tmp_path / "a.mkv", progress=False).frames == 3 and not hub.downloaded


def test_the_notice_is_given_even_when_progress_is_off(hub):
    with ltxchain.load(device="cpu") as pipe, pytest.warns(ltxchain.LtxchainWarning, match="Community License"):
        pipe.encode(RED, progress=False)


@pytest.mark.slow
def test_planning_and_refusals_download_no_weights(hub, tmp_path, monkeypatch):
    assert ltxchain.plan(seconds=60, vram="16GiB", ram="32GiB").fits and not hub.requests
    with pytest.raises(ltxchain.NotEnoughMemoryError):
        ltxchain.txt2vid(RED, tmp_path / "a.mp4", device="cpu", ram="10MiB")
    with pytest.raises(ltxchain.InputError, match="2,001 tokens"):
        ltxchain.txt2vid("red " * 2000, tmp_path / "a.mp4", device="cpu")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ltxchain.LtxchainError, match=r"The download needs .* GB free"):
        ltxchain.txt2vid(RED, tmp_path / "a.mp4", device="cpu")
    assert hub.downloaded == []


def test_a_file_that_the_hub_lacks_is_one_line(hub):
    with pytest.raises(
        ltxchain.InputError, match=r"^'Lightricks/LTX-2.3/typo.safetensors' is neither on this machine .*$"
    ):
        ltxchain.load("Lightricks/LTX-2.3/typo.safetensors", device="cpu")


def test_without_a_gpu_the_default_model_stops_first(hub, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ltxchain.LtxchainError, match=r"needs a CUDA GPU.*--model demo"):
        ltxchain.load()
    assert not hub.requests


@pytest.mark.parametrize("status", [None, 503, 429])
def test_a_download_goes_on_after_an_outage(hub, status):
    file = TensorFile(MODEL, "model")
    hub.outage = (SIZE // 2, 0.2, status)
    with pytest.warns(ltxchain.LtxchainWarning, match="Trying again for up to 10 minutes"):
        _, advanced = download([file])
    assert hub.outage_began.is_set() and advanced == SIZE and hub.sent_bytes < 1.1 * SIZE
    assert file.path.read_bytes() == DEMO.read_bytes()


def test_a_header_is_read_through_an_outage(hub):
    hub.outage = (0, 0.2, 503)
    with pytest.warns(ltxchain.LtxchainWarning, match="it answered 503"):
        assert TensorFile(MODEL, "model").tensors.keys() == TensorFile(DEMO, "model").tensors.keys()


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_later_run_goes_on_from_the_bytes_that_are_there(hub, monkeypatch, serves_ranges):
    monkeypatch.setattr(hub_errors, "OUTAGE_SECONDS", 0.1)
    hub.outage = (SIZE // 2, 60, None)
    with pytest.raises(ltxchain.LtxchainError, match="so far are kept"):
        MODEL.download()
    hub.end_outage()
    hub.serves_ranges = serves_ranges
    file, kept = TensorFile(MODEL, "model"), MODEL.partial_bytes()
    assert kept >= SIZE // 2 and download([file])[1] == SIZE - kept
    assert file.path.read_bytes() == DEMO.read_bytes()


@pytest.mark.slow
def test_a_killed_download_is_resumed_and_leaves_nothing_behind(hub, tmp_path):
    hub.outage = (SIZE // 2, 60, None)
    code = f"from ltxchain.checkpoint.sources.hub import HubFile; {MODEL!r}.download()"
    with subprocess.Popen([sys.executable, "-c", code], env=environment_for(hub), stderr=subprocess.PIPE) as first:
        assert b"Trying again" in first.stderr.readline()
        first.kill()
    hub.end_outage()
    assert MODEL.download().read_bytes() == DEMO.read_bytes()
    assert hub.sent_bytes < 1.1 * SIZE and not list(tmp_path.glob("hub/**/*.incomplete"))


@pytest.mark.parametrize("file", [MODEL, GEMMA_CONFIG], ids=["large", "small"])
def test_the_cache_is_as_the_library_would_have_left_it(hub, tmp_path, file):
    def contents(cache):
        return {path.relative_to(cache): path.is_file() and path.read_bytes() for path in cache.glob("models--*/**/*")}

    file.download()
    assert hub.sent_bytes == file.cached().stat().st_size and kept_by_prune() == {file.name}
    huggingface_hub.hf_hub_download(file.repo, file.name, cache_dir=tmp_path / "theirs")
    assert contents(tmp_path / "hub") == contents(tmp_path / "theirs")


def test_without_symbolic_links_a_file_is_on_the_disk_once(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(file_download, "are_symlinks_supported", lambda *_: False)
    path = MODEL.download()
    assert not path.is_symlink() and not list(tmp_path.glob("hub/*/blobs/*"))
    assert hub.sent_bytes == SIZE and kept_by_prune() == {MODEL.name}


def test_a_new_commit_does_not_leave_earlier_files_to_be_pruned(hub):
    MODEL.download()
    hub.commit = "b" * 40
    with warnings.catch_warnings(action="error"):
        UPSAMPLER.download()
    assert kept_by_prune() == {MODEL.name, UPSAMPLER.name} and len(hub.downloaded) == 2


def test_a_file_that_the_hub_has_replaced_is_kept_and_its_command_replaces_it(hub):
    MODEL.download()
    hub.commit = "b" * 40
    hub.files[f"/{MODEL.repo}/resolve/main/{MODEL.name}"] = locations.DEMO_IC_LORA
    with pytest.warns(ltxchain.LtxchainWarning, match=f"has a newer .* `hf download {MODEL.repo} {MODEL.name}`"):
        UPSAMPLER.download()
    assert MODEL.download().read_bytes() == DEMO.read_bytes()
    huggingface_hub.hf_hub_download(MODEL.repo, MODEL.name)
    assert MODEL.download().read_bytes() == locations.DEMO_IC_LORA.read_bytes()


def test_the_superseded_text_encoder_of_2_5_is_named_wherever_it_is(hub, tmp_path, monkeypatch):
    files, current = write_demo_as_25(tmp_path), LTX_2_5.text_encoder
    monkeypatch.setattr(part_finder, "SUPERSEDED_TOKENIZER_CONFIG", hashlib.sha256(b"first").hexdigest())

    def publish(tokenizer_config, commit):
        with safe_open(files["text_encoder"], "pt") as file:
            metadata = file.metadata()
        asset = {"hf_asset__tokenizer_config.json": torch.tensor(list(tokenizer_config), dtype=torch.uint8)}
        save_file(load_file(files["text_encoder"]) | asset, path := tmp_path / commit, metadata)
        hub.files[f"/{current.repo}/resolve/main/{current.name}"], hub.commit = path, commit * 40
        huggingface_hub.hf_hub_download(current.repo, current.name)
        return path

    def open_with(text_encoder):
        checkpoint_of(**{name: str(path) for name, path in (files | {"text_encoder": text_encoder}).items()})

    first, command = publish(b"first", "a"), f"Run `hf download {current.repo} {current.name}`"
    with pytest.warns(ltxchain.LtxchainWarning, match=rf"has replaced .* {command}\.$"):
        open_with(current)
    with pytest.warns(ltxchain.LtxchainWarning, match=f"{command}, and then give `--text-encoder {current}`"):
        open_with(first)
    publish(b"second", "b")
    with warnings.catch_warnings(action="error", category=ltxchain.LtxchainWarning):
        open_with(current)


def test_a_small_file_is_fetched_whole_whatever_an_earlier_run_left(hub, tmp_path):
    source = DEMO.parent / "gemma" / "config.json"
    blobs = tmp_path / "hub" / f"models--{GEMMA_CONFIG.repo.replace('/', '--')}" / "blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{etag_of(source, False)}{GEMMA_CONFIG._partial_suffix}").write_bytes(bytes(100))
    assert GEMMA_CONFIG.download().read_bytes() == source.read_bytes()


def test_waiting_for_another_download_is_said(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("ltxchain.checkpoint.sources.hub.SILENT_WAIT_SECONDS", 0.05)
    locks = tmp_path / "hub" / ".locks" / f"models--{MODEL.repo.replace('/', '--')}"
    locks.mkdir(parents=True)
    said, other = [], FileLock(locks / f"{etag_of(DEMO, True)}.lock", thread_local=False)

    def hear(message):
        said.append((message, hub.sent_bytes))
        other.release()

    monkeypatch.setattr("ltxchain.checkpoint.sources.hub.warn", hear)
    other.acquire()
    in_case_it_is_silent = threading.Timer(30, other.release)
    in_case_it_is_silent.start()
    assert MODEL.download().read_bytes() == DEMO.read_bytes()
    in_case_it_is_silent.cancel()
    ((message, sent_before),) = said
    assert message.startswith(f"Another process is downloading {MODEL}") and sent_before == 0


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
def test_damaged_bytes_never_become_the_file(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(hub_errors, "OUTAGE_SECONDS", 0)
    hub.outage = (SIZE // 2, 60, None)
    with pytest.raises(ltxchain.LtxchainError):
        MODEL.download()
    hub.end_outage()
    (unfinished,) = tmp_path.glob("hub/*/blobs/*")
    unfinished.write_bytes(bytes(unfinished.stat().st_size))
    with pytest.raises(ltxchain.LtxchainError, match="was damaged"):
        MODEL.download()
    assert MODEL.download().read_bytes() == DEMO.read_bytes()


def test_the_disk_check_counts_the_converted_weights(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    file = TensorFile(MODEL, "model")
    with pytest.raises(ltxchain.LtxchainError, match=r"converted weights 19.0 GB more, but .* 1.0 GB free"):
        download([file], cache_bytes=19 * 10**9)
    assert not hub.downloaded
    assert download([file], cache_bytes=10**8)[1] == SIZE


def test_a_folder_named_like_the_owner_does_not_hide_the_defaults(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Lightricks" / "LTX-2.3").mkdir(parents=True)
    checkpoint = checkpoint_of("ltx-2.3")
    assert len(downloads.missing(checkpoint.files_for(["transformer", "gemma", "upsampler"]))) == 3
    assert locations.find_file(str(MODEL), "model") == MODEL


def test_a_file_that_has_left_main_comes_from_a_known_commit(hub):
    commit = KNOWN_COMMITS[MODEL.repo][-1]
    hub.files = {f"/{MODEL.repo}/resolve/{commit}/{MODEL.name}": DEMO}
    with pytest.warns(ltxchain.LtxchainWarning, match=f"taken from commit {commit[:7]}"):
        download([file := TensorFile(MODEL, "model")])
    assert file.path.read_bytes() == DEMO.read_bytes()


@pytest.mark.parametrize(
    ("token", "status", "code", "remedy"),
    [
        (None, 401, "GatedRepo", r"open https://huggingface.co/Lightricks/LTX-2.5, .* terms. Then run `hf auth login`"),
        ("made-up", 403, "GatedRepo", r"open https://huggingface.co/Lightricks/LTX-2.5, .* terms. Then wait"),
        ("made-up", 401, "", r"rejected your token.* https://huggingface.co/settings/tokens"),
        ("made-up", 403, "", r"https://huggingface.co/settings/tokens, let it read gated repos"),
    ],
)
def test_each_refusal_has_its_own_remedy_at_once(hub, monkeypatch, token, status, code, remedy):
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    hub.refusal = (status, {"X-Error-Code": code})
    with pytest.raises(ltxchain.InputError, match=remedy):
        ltxchain.load("ltx-2.5", device="cpu")
    assert hub.requests == 1


def test_offline_mode_is_not_waited_out(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with warnings.catch_warnings(action="error"), pytest.raises(ltxchain.LtxchainError, match="offline mode"):
        MODEL.download()


def test_a_small_tensor_is_read_without_the_rest_of_its_file(hub):
    name = "vae.per_channel_statistics.mean-of-means"
    expected = TensorFile(DEMO, "model").tensors[name].read()
    assert MODEL.tensor_bytes(name) == expected.view(torch.uint8).numpy().tobytes()
    assert hub.sent_bytes < SIZE / 50


def test_a_gguf_file_on_the_hub_says_how_to_fetch_it(hub):
    with pytest.raises(ltxchain.InputError, match=r"Run `hf download some/repo a.gguf`"):
        TensorFile(HubFile("some/repo", "a.gguf"), "model")


def test_the_token_goes_to_the_hub_and_never_to_the_storage_host(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    file = TensorFile(MODEL, "model")
    assert not hub.downloaded
    download([file])
    assert file.path.read_bytes() == DEMO.read_bytes()
    assert hub.tokens == {"Bearer hf_made_up"} and not hub.storage_tokens


def test_an_expired_address_is_replaced_by_a_new_one(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    hub.expired_addresses = 1
    file = TensorFile(MODEL, "model")
    hub.expired_addresses = 1
    download([file])
    assert file.path.read_bytes() == DEMO.read_bytes() and not hub.expired_addresses


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
def test_a_storage_host_that_keeps_refusing_is_named_and_the_token_is_not_blamed(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    monkeypatch.setattr(hub_errors, "UNREACHED_SECONDS", 0.05)
    hub.expired_addresses = float("inf")
    host = hub.storage_address.removeprefix("http://")
    with pytest.raises(ltxchain.LtxchainError, match=f"on {host}, which answered 403") as refusal:
        MODEL.download()
    assert "token" not in str(refusal.value) and "Signature" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.parametrize(
    ("scheme", "remedy"),
    [
        ("socks", "written as http://HOST:PORT or socks5://"),
        pytest.param(
            "socks5", "pip install socksio", marks=pytest.mark.skipif(find_spec("socksio") is not None, reason="works")
        ),
        ("http", "through the proxy"),
    ],
)
@pytest.mark.parametrize("file", [MODEL, GEMMA_CONFIG], ids=["header", "small file"])
def test_a_proxy_that_does_not_work_is_named_without_its_password(hub, monkeypatch, file, scheme, remedy):
    monkeypatch.setattr(hub_errors, "UNREACHED_SECONDS", 0)
    monkeypatch.setattr(hub_errors, "OUTAGE_SECONDS", 0)
    hub.outage = (0, 60, None)  # so the stand-in, as the proxy, drops every connection
    host = hub.storage_address.removeprefix("http://")
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:secret@{host}")
    with pytest.raises(ltxchain.LtxchainError, match=remedy) as refusal:
        TensorFile(file, "model") if file == MODEL else file.download()
    message = str(refusal.value)
    assert f"{scheme}://{host}" in message and "ALL_PROXY" in message and "secret" not in message


def test_a_page_that_is_not_the_hubs_is_not_called_a_damaged_header(hub):
    hub.refusal = (200, {"Content-Type": "text/html"})
    with pytest.raises(ltxchain.LtxchainError, match="does not answer as the Hugging Face hub does"):
        TensorFile(MODEL, "model")


def test_a_bare_repo_gives_its_one_checkpoint(hub):
    hub.files["/someone/model/resolve/main/a.safetensors"] = DEMO
    assert locations.find_file("someone/model", "model") == HubFile("someone/model", "a.safetensors")
    with pytest.raises(ltxchain.InputError, match="has 2 safetensors files"):
        locations.find_file(MODEL.repo, "lora")


@pytest.mark.parametrize("name", ["../a.safetensors", "/a.safetensors", "a\\..\\..\\b", "a/C:b"])
def test_a_name_that_leaves_its_repo_is_not_asked_for(hub, name):
    with pytest.raises(ltxchain.InputError, match="is neither on this machine"):
        HubFile(MODEL.repo, name).download()
    assert not hub.requests


@pytest.mark.parametrize("given", ["loras/ink--wash", "loras/ink.", "old--loras/a/ink.safetensors"])
def test_a_missing_path_that_no_repo_could_be_called_is_not_a_file(hub, given):
    with pytest.raises(ltxchain.InputError, match="is not a file"):
        checkpoint_of("demo", loras=[(given, 1.0)])
    assert not hub.requests


@pytest.mark.filterwarnings("ignore:.*is an IC-LoRA")  # the only LoRA at hand
def test_a_lora_in_a_repos_distilled_folder_makes_a_dev_model_distilled(hub, tmp_path):
    hub.files["/someone/loras/resolve/main/distilled/a.safetensors"] = locations.DEMO_IC_LORA
    dev = shutil.copy(DEMO, tmp_path / "ltx-2.3-22b-dev.safetensors")
    assert not checkpoint_of(str(dev), loras=[("someone/loras/distilled/a.safetensors", 1.0)]).guided
