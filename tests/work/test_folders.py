"""ltxchain replaces or removes only a file that it wrote, for this film, and that is unchanged since."""

import json
import os
import random
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import pytest

import ltxchain
from ltxchain import InputError, LtxchainWarning, Track
from ltxchain.chain.timeline import Timeline
from ltxchain.work.films import Film
from ltxchain.work.ledger import LEDGER, Ledger
from tests.support.checkpoints import DATA
from tests.support.outputs import BLUE, GREEN, RED, reused

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture")]

ONE, TWO, THREE = (
    {"name": name, "prompt": prompt, "seed": seed}
    for seed, (name, prompt) in enumerate([("one", RED), ("two", GREEN), ("three", BLUE)])
)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def render(demo):
    def render(track="a.toml", output="a.mp4", **asked):
        return demo.render(track, output, **{"work": "w", "progress": False} | asked)

    return render


def script(path, *shots):
    Path(path).parent.mkdir(exist_ok=True)
    shots = [{"frames": 9, "join": "cut"} | shot for shot in shots]
    rows = ("[[shot]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in shot.items()) for shot in shots)
    Path(path).write_text('size = "32x32"\nstages = 1\n' + "".join(rows))
    return path


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != LEDGER)


def state(*folders):
    files = (path for folder in folders for path in Path(folder).glob("*") if path.is_file() and path.name != LEDGER)
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.parametrize(
    ("argument", "name"),
    [("clips", "sound.wav"), ("clips", "timeline.otio"), ("clips", "001-one.mp4"), ("preview", "001-one.mp4")],
)
def test_a_users_file_in_the_way_is_refused_by_name_before_rendering(render, argument, name):
    Path("edit").mkdir()
    Path("edit", name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}' is not known to be ltxchain's") as refused:
        render(script("a.toml", ONE), **{argument: "edit"})
    assert refused.value.argument == argument
    assert names(".") == ["a.toml", "edit"] and names("edit") == [name]


def test_refreshing_one_clip_leaves_the_rest_and_an_unchanged_file_is_not_rewritten(render):
    render(script("a.toml", ONE, TWO, THREE), clips="edit")
    before = state("edit")
    render(script("a.toml", ONE, TWO | {"seed": 7}, THREE), "part.mp4", clips="edit", shots=2)
    assert {path.name for path, old in before.items() if state("edit")[path] != old} == {"002-two.mp4"}
    render(clips="edit")
    assert {path.name for path, old in before.items() if state("edit")[path] != old} == {"002-two.mp4", "sound.wav"}


def test_another_films_clips_and_a_regraded_one_are_kept(render):
    render(script("a.toml", ONE, TWO), clips="edit")
    with pytest.raises(InputError, match=r"sound.wav' belongs to the film 'a.toml', and 1 more"):
        render(script("b.toml", THREE), "b.mp4", clips="edit")
    Path("edit/002-two.mp4").write_text("regraded")
    with pytest.raises(InputError, match=r"002-two.mp4' has been changed since"):
        render(clips="edit")
    render(script("a.toml", ONE), clips="edit")
    assert Path("edit/002-two.mp4").read_text() == "regraded"


def test_a_clip_keeps_its_name_while_its_shot_exists(render):
    first, second = {"prompt": RED, "seed": 0}, {"prompt": GREEN, "seed": 1}
    render(script("a.toml", first, second), clips="edit")
    before = state("edit")
    render(script("a.toml", {"prompt": BLUE, "seed": 2}, first, second), clips="edit")
    clips = json.loads(Path("edit/timeline.otio").read_text())["tracks"]["children"][0]["children"]
    listed = [clip["media_references"]["DEFAULT_MEDIA"]["target_url"] for clip in clips]
    assert listed == ["001-shot-1-2.mp4", "001-shot-1.mp4", "002-shot-2.mp4"]
    assert state("edit")[Path("edit/002-shot-2.mp4")] == before[Path("edit/002-shot-2.mp4")]


def test_previews_never_go_among_clips(render):
    with pytest.raises(InputError, match="drafts would pass for finals"):
        render(script("a.toml", ONE), clips="edit", preview="edit")
    render(output="a.mov", clips="edit")
    with pytest.raises(InputError, match="drafts would pass for finals"):
        render(preview="edit")


def test_stale_previews_and_what_a_kill_left_are_removed(render, monkeypatch):
    render(script("a.toml", ONE, TWO), preview="dailies")
    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        killed.setattr("ltxchain.output.reel.write_wav", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        render(clips="edit")
    assert list(Path("edit").glob("*.partial"))
    Path("dailies/.ltxchain-0123456789abcdef.partial").write_text("another render's")
    render(script("a.toml", TWO), preview="dailies", clips="edit")
    assert names("dailies") == [".ltxchain-0123456789abcdef.partial", "001-two.mp4"]
    assert names("edit") == ["002-two.mp4", "sound.wav", "timeline.otio"]


def test_takes_overwrite_nothing_and_no_seed_comes_back(demo, render):
    def takes():
        return demo.takes("a.toml", "takes", shot=1, n=2, work="w", progress=False)

    render(script("a.toml", ONE))
    Path("takes").mkdir()
    Path("takes/one-seed-2.mp4").write_text("mine")
    assert list(takes().videos) == [1, 3]
    Path("takes/one-seed-3.mp4").unlink()
    before = state("takes")
    render(script("a.toml", ONE | {"seed": 1}))
    again = takes()
    assert (list(again.videos), again.sheet.name) == ([4, 5], "one-takes-2.png")
    assert before.items() <= state("takes").items()


def test_pruning_spares_another_film_and_a_file_that_only_looks_like_work(demo, render):
    lora = Path(f"{'a' * 32}.safetensors")
    shutil.copy(Path(ltxchain.__file__).parent / "demo/weights/ic-lora.safetensors", lora)
    render(script("a.toml", ONE, TWO), work=".")
    render(script("b.toml", TWO, THREE), "b.mp4", work=".")
    before = render(script("b.toml", THREE | {"seed": 9}), "b.mp4", work=".").work_bytes
    assert render("b.toml", "b.mp4", work=".", prune=True).work_bytes < before
    assert all(reused(render(work="."))) and lora.exists()


def test_a_named_work_folder_is_never_removed_or_taken_from_its_owner(render):
    Path("w").mkdir(0o700)
    inode = Path("w").stat().st_ino
    with pytest.raises(KeyboardInterrupt):
        render(script("a.toml", ONE), progress=lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    assert (Path("w").stat().st_ino, stat.S_IMODE(Path("w").stat().st_mode), names("w")) == (inode, 0o700, [])
    Path("w/ltxchain.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match=r"ltxchain.json' is not known to be ltxchain's"):
        render()


def test_an_output_keeps_its_mode_and_its_link(render):
    Path("real.mp4").touch(0o600)
    Path("a.mp4").symlink_to("real.mp4")
    assert render(script("a.toml", ONE)).read_frames().shape == (9, 32, 32, 3)
    assert Path("a.mp4").is_symlink() and stat.S_IMODE(Path("real.mp4").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"clips": "a.mp4"}, "the output's own name"),
        ({"preview": "a.mp4/in"}, "the output's own name"),
        ({"work": "a.mp4"}, "the output's own name"),
        ({"clips": os.fsdecode(b"caf\xe9")}, "not UTF-8"),
    ],
)
def test_a_folder_that_cannot_be_is_refused_first(render, asked, cause):
    with pytest.raises(InputError, match=cause):
        render(script("a.toml", ONE), **asked)
    assert names(".") == ["a.toml"]


def test_a_file_that_a_player_holds_stops_nothing(render, monkeypatch):
    def as_on_windows(source, target, replace=os.replace):
        if Path(target).name in ("a.mp4", "001-one.mp4"):
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    first = render(script("a.toml", ONE), preview="dailies").path.read_bytes()
    with monkeypatch.context() as windows, pytest.warns(LtxchainWarning, match="open in another program"):
        windows.setattr(os, "replace", as_on_windows)
        video = render(script("a.toml", ONE | {"seed": 5}), preview="dailies")
    assert video.path.name == "a-2.mp4" and Path("a.mp4").read_bytes() == first != video.path.read_bytes()
    assert sum("open in another" in warning for warning in video.warnings) == 2 and names("dailies") == ["001-one.mp4"]
    assert render(preview="dailies").path.name == "a.mp4"


def test_a_precision_that_was_asked_for_is_not_remembered(render):
    with ltxchain.load("demo", device="cpu", precision="nf4") as pipe:
        pipe.render(script("a.toml", ONE), "a.mp4", work="w", progress=False)
    assert render().precision == render(work="empty").precision != "nf4"


def test_a_film_is_known_by_its_own_script_however_it_is_rendered_or_moved(render):
    red, green, blue = ({"prompt": prompt} for prompt in (RED, GREEN, BLUE))
    render(Track.read(script("ep1/film.toml", red, green)), "ep1.mp4")
    render(script("ep2/film.toml", green, red), "ep2.mp4")
    with pytest.raises(InputError, match="No finished film is recorded"):
        ltxchain.pin(script("ep3/film.toml", red, blue), work="w")
    script("ep1/film.toml", blue, red, green)
    Path("moved").mkdir()
    for name in ("ep1", "ep2", "w"):
        Path(name).rename(Path("moved", name))
    assert ltxchain.pin("moved/ep1/film.toml", work="moved/w") == {1: 2, 2: 0, 3: 1}


def test_a_film_with_no_script_is_known_by_its_output(render):
    shots = [{"prompt": prompt, "frames": 9, "join": "cut"} for prompt in (RED, GREEN)]
    render(Track(shots=shots, size="32x32", stages=1), "a.mp4")
    render(Track(shots=shots[::-1], size="32x32", stages=1), "b.mp4")
    assert ltxchain.pin(script("later.toml", {"prompt": BLUE}, *shots), work="w", output="b.mp4") == {1: 2, 2: 1, 3: 0}


def test_clips_from_version_0_1_are_taken_over_by_their_own_film_alone(render):
    shutil.copytree(DATA / "format-2" / "clips", "edit", copy_function=shutil.copyfile)
    for path in Path("edit").iterdir():
        os.utime(path, (10**9, 10**9))
    with pytest.raises(InputError, match="is not known to be ltxchain's"):
        render(script("b.toml", THREE), "b.mp4", clips="edit")
    os.utime("edit/002-two.mp4")  # as if it had been regraded
    with pytest.raises(InputError, match=r"002-two.mp4' is not known to be ltxchain's\."):
        render(script("a.toml", ONE, TWO), clips="edit")
    os.utime("edit/002-two.mp4", (10**9, 10**9))
    render(script("a.toml", THREE, ONE, TWO), clips="edit")
    assert names("edit") == ["001-one.mp4", "001-three.mp4", "002-two.mp4", "sound.wav", "timeline.otio"]


def test_a_ledger_from_anyone_reaches_nothing_outside_its_folder(tmp_path):
    Path("edit").mkdir()
    Path("mine").write_text("mine")
    ledger = Ledger(tmp_path / "edit", Film.of(Track(shots=[{"prompt": RED}]), None))
    ledger.remember()
    ledger.claim(tmp_path / "edit" / "mine", "clip", tmp_path / "mine")
    text = Path("edit", LEDGER).read_text()
    Path("edit", LEDGER).write_text(text.replace('"mine"', '"../mine"') + "\n" + "[" * 100_000 + '\n{"film": 1}\n{"fi')
    assert Ledger(tmp_path / "edit", Film.of(Track(shots=[{"prompt": RED}]), None)).files("clip") == set()


def test_deeply_nested_notes_count_as_damage(render):
    render(script("a.toml", ONE))
    for name in ("ltxchain.json", "ltxchain.films.json"):
        Path("w", name).write_text("[" * 100_000)
    with pytest.warns(LtxchainWarning, match="damaged"):
        assert all(reused(render()))


@pytest.mark.slow
def test_the_bookkeeping_of_previews_grows_no_faster_than_the_film(render, monkeypatch):
    placed, place = [], Timeline.place
    monkeypatch.setattr(Timeline, "place", lambda *arguments: placed.append(1) or place(*arguments))
    counts = []
    for shots in (3, 9):
        placed.clear()
        render(script("a.toml", *[{"prompt": RED, "join": "continue"}] * shots), work=f"w{shots}", preview="dailies")
        counts.append(len(placed))
    assert counts[1] <= 3 * counts[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_whatever_one_film_does_nobody_elses_file_changes(demo, render, seed):
    choose = random.Random(seed)
    folders = ["w", "x", "y"]
    films = {"a": [ONE, TWO], "b": [TWO, THREE]}
    likely = ["sound.wav", "001-one.mp4", "002-three.mp4", "two-seed-3.mp4", "two-takes.png", f"{'0' * 32}.safetensors"]
    owners = {}
    for folder in folders:
        Path(folder).mkdir()
    for step in range(14):
        film = "ab"[step % 2]
        if step % 3 == 2:  # The user adds a file, or changes one that was delivered.
            delivered = [
                path for path in owners if path.exists() and len(path.name) < 32 and "ltxchain" not in path.name
            ]
            path = choose.choice([Path(choose.choice(folders), choose.choice(likely)), *delivered[-1:]])
            path.write_text("the user's")
            owners[path] = "user"
        shots = films[film] = choose.sample([ONE, TWO, THREE | {"seed": choose.randint(2, 3)}], choose.randint(1, 3))
        script(f"{film}.toml", *shots)
        before = state(*folders)
        with suppress(InputError):
            if choose.random() < 0.2:
                demo.takes(f"{film}.toml", choose.choice(folders), shot=1, n=1, work="w", progress=False)
            else:
                asked = choose.choice([{"prune": True}, {"shots": 1}, {}])
                asked |= {choose.choice(["clips", "preview"]): choose.choice(folders)}
                render(f"{film}.toml", f"{film}.mp4", **asked)
        after = state(*folders)
        others = {path for path in before if owners[path] != film and not path.name.startswith("ltxchain")}
        assert {path for path in others if after.get(path) != before[path]} == set()
        owners |= dict.fromkeys(after.keys() - before.keys(), film)
    assert {"a", "b", "user"} <= set(owners.values())
