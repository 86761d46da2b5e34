"""An edit costs only what it changes, and never changes anything else."""

import random
import shlex

import numpy as np
import pytest

import ltxchain
from ltxchain import Track
from ltxchain.demo import scenes
from ltxchain.model.denoiser import Denoiser
from tests.support.media_files import tone, write_image, write_sound
from tests.support.outputs import BLUE, GREEN, RED, SMALL, frames_of, same, sound_of

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture", "ignore:audio")]

YELLOW = scenes.prompt("yellow", "black")
A, B, C, D = (
    {"name": name, "prompt": prompt, "frames": frames, "join": "cut"}
    for name, prompt, frames in [("a", RED, 41), ("b", GREEN, 24), ("c", BLUE, 18), ("d", YELLOW, 24)]
)


@pytest.fixture
def render(demo, tmp_path):
    def render(track, name="film.mkv", **options):
        return demo.render(track, tmp_path / name, **{"work": tmp_path / "w", "progress": False} | options)

    return render


@pytest.fixture
def denoised(monkeypatch):
    """How many times smaller than the film each stage was, of those that have been denoised."""
    calls, denoise = [], Denoiser.denoise
    monkeypatch.setattr(
        Denoiser, "denoise", lambda d, stage, *rest: calls.append(stage.shrink) or denoise(d, stage, *rest)
    )
    return calls


def film(*shots, **keys):
    return Track(shots=list(shots), **SMALL | keys)


def pinned(*shots, **keys):
    return film(*({"seed": "abcd".index(shot["name"])} | shot for shot in shots), **keys)


def toml_of(*shots):
    """With no seeds, and a comment in each shot."""
    table = '[[shot]]\nname = "{name}"  # a note\nprompt = "{prompt}"\nframes = {frames}\njoin = "cut"\n'
    return 'size = "64x64"\nwindow = 25\noverlap = 9\n' + "".join(table.format(**shot) for shot in shots)


def new_shots(video):
    return {video.shots[chunk["shot"] - 1]["name"] for chunk in video.chunks if not chunk["reused"]}


def pictures(video):
    frames = frames_of(video)
    return {shot["name"]: frames[shot["start"] : shot["end"]].tobytes() for shot in video.shots}


def prices(plan):
    return {shot["name"]: (shot["new"], shot["reused"], shot["why"]) for shot in plan.shots}


@pytest.mark.slow
def test_in_a_pinned_film_only_an_inserted_shot_is_rendered(render):
    before = pictures(render(pinned(A, B, C)))
    for shots, new in [((A, D, B, C), {"d"}), ((A, C), set()), ((C, B, A), set())]:
        video = render(pinned(*shots))
        assert new_shots(video) == new
        assert video.decoded_frames == D["frames"] * len(new)
        assert all(frames == before[name] for name, frames in pictures(video).items() if name != "d")


@pytest.mark.slow
def test_under_a_soundtrack_the_shots_that_keep_their_times_are_reused(demo, render, tmp_path):
    song = write_sound(tmp_path / "song.wav", tone(440, 4.5) * np.linspace(0, 1, 216_000, dtype=np.float32))
    before = pictures(render(pinned(A, B, C, audio=song)))
    edited = pinned(A, D, C, B, audio=song)  # c starts where it did, and the film is longer
    assert {name for name, price in prices(demo.plan(edited, work=tmp_path / "w")).items() if price[0]} == {"d", "b"}
    video = render(edited)
    assert new_shots(video) == {"d", "b"}
    assert [pictures(video)[name] == before[name] for name in "acb"] == [True, True, False]


def test_a_name_never_reaches_the_picture(render):
    render(film(A, B))
    assert all(chunk["reused"] for chunk in render(film(A | {"name": "x"}, B | {"name": None})).chunks)


@pytest.mark.slow
def test_moved_shots_are_announced_and_pinning_keeps_their_takes(demo, render, tmp_path):
    script, work, said = tmp_path / "my film.toml", tmp_path / "w", []
    film(A, B, C).save(script)
    before = pictures(render(script))

    script.write_text(toml_of(A, D, B, C))
    plan = demo.plan(script, work=work)
    moved = (1, 0, "moved, so its seed changed")
    assert prices(plan) == {"a": (0, 2, ""), "d": (1, 0, "new shot"), "b": moved, "c": moved}
    (notice,) = plan.notices
    assert shlex.split(notice.split("`")[1]) == ["ltxchain", "pin", str(script), "--work", str(work)]

    def stop(label, *_):
        said.append(label)
        if "new chunk" in label:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        render(script, progress=stop)
    assert said[0] == notice and "3 new chunk(s) and 2 reused" in said[1]

    assert ltxchain.pin(script, work=work) == {1: 0, 2: 3, 3: 1, 4: 2}
    assert script.read_text().count("# a note") == 4 and demo.plan(script, work=work).notices == []
    video = render(script)
    assert new_shots(video) == {"d"} and before.items() <= pictures(video).items()


@pytest.mark.slow
def test_other_renders_in_a_shared_folder_change_neither_pin_nor_the_precision(demo, render, tmp_path):
    script = film(B, C, stages=1).save(tmp_path / "a.toml")
    precision = render(script).precision
    render(film(D, C, B, stages=1).save(tmp_path / "b.toml"), "b.mkv")
    demo.txt2vid(RED, tmp_path / "trial.mkv", frames=1, work=tmp_path / "w", progress=False, stages=1, size="64x64")
    with ltxchain.load("demo", device="cpu", precision="nf4") as other:
        other.render(script, tmp_path / "trial.mkv", work=tmp_path / "w", shots=2, progress=False)
    assert ltxchain.plan(script, work=tmp_path / "w", model="demo", device="cpu").precision == precision
    script.write_text(toml_of(C, B))
    assert ltxchain.pin(script, work=tmp_path / "w") == {1: 1, 2: 0}


def test_pinning_from_a_folder_with_no_film_is_refused(tmp_path):
    film(A, B).save(tmp_path / "a.toml")
    with pytest.raises(ltxchain.InputError, match="No finished film is recorded"):
        ltxchain.pin(tmp_path / "a.toml", work=tmp_path / "typo")


@pytest.mark.slow
def test_a_plan_prices_only_the_new_work_and_writes_nothing(demo, render, tmp_path):
    shots = A, B | {"join": "continue"}, C
    fresh = demo.plan(pinned(*shots), work=tmp_path / "w")
    assert not list(tmp_path.iterdir()) and {price[2] for price in prices(fresh).values()} == {"not rendered yet"}
    render(pinned(*shots))

    unchanged = demo.plan(pinned(*shots), output=tmp_path / "other.mkv", work=tmp_path / "w")
    assert [phase["teraflops"] for phase in unchanged.phases[1:]] == [0, 0] and unchanged.decoded_frames == 0
    edited = pinned(A | {"prompt": YELLOW}, *shots[1:], retakes=[{"shot": "c", "start": 0.2, "end": 0.4}])
    plan = demo.plan(edited, output=tmp_path / "film.mkv", work=tmp_path / "w")
    assert prices(plan) == {"a": (2, 0, "new prompt"), "b": (2, 0, "depends on a new chunk"), "c": (2, 1, "new retake")}
    video = render(edited)
    assert (sum(not chunk["reused"] for chunk in video.chunks), video.decoded_frames) == (6, plan.decoded_frames)


@pytest.mark.slow
@pytest.mark.parametrize("drift", [0, 0.5])
def test_a_draft_and_then_the_film_do_no_step_twice(demo, render, denoised, tmp_path, drift):
    track = film(A, B | {"join": "continue"}, drift=drift, retakes=[{"start": 0.5, "end": 0.9}])
    draft = render(track, "draft.mp4", draft=True)
    assert (draft.width, draft.height, draft.frames, denoised) == (32, 32, 65, [2] * 6)
    assert np.abs(sound_of(draft)).max() > 0
    assert {price[2] for price in prices(demo.plan(track, work=tmp_path / "w")).values()} == {"refines the draft"}
    final = render(track)
    assert denoised == [2] * 6 + [1] * 6
    assert {(chunk["reused_stages"], chunk["reused"]) for chunk in final.chunks} == {(1, False)}
    assert same(final, render(track, "direct.mkv", work=None))


def test_a_track_of_one_stage_has_no_draft(render):
    with pytest.raises(ltxchain.InputError, match="stages = 1"):
        render(film(A, stages=1), draft=True)


@pytest.mark.slow
def test_each_preview_is_written_as_soon_as_its_shot_is_drafted(render, denoised, tmp_path):
    seen = []

    def watch(preview):
        seen.append((preview.path.name, preview.shot, len(frames_of(preview)), len(denoised)))

    video = render(film(A, B, C), preview=tmp_path / "dailies", on_preview=watch)
    assert seen == [("001-a.mp4", 1, 41, 2), ("002-b.mp4", 2, 24, 3), ("003-c.mp4", 3, 18, 4)]
    assert same(video, render(film(A, B, C), "plain.mkv", work=None))
    assert render(film(A, B, C), "draft.mp4", draft=True).decoded_frames == 0


@pytest.mark.slow
def test_a_long_shot_is_previewed_in_parts(render, denoised, tmp_path):
    seen = []
    track = film(A | {"frames": 900}, size="32x32", window=121, stages=1)
    render(
        track,
        preview=tmp_path / "dailies",
        on_preview=lambda p: seen.append((p.path.name, p.start, p.end, len(denoised))),
    )
    assert [name for name, *_ in seen] == [f"001-a-part-{n}.mp4" for n in (1, 2, 3)]
    assert [frame for _, start, end, _ in seen for frame in range(start, end)] == list(range(900))
    assert seen[0][3] < len(denoised)


@pytest.mark.slow
def test_chosen_shots_render_only_what_they_depend_on(render, denoised):
    long = {"frames": 160, "join": "continue"}
    track = film(A, B, C | long, D | long, size="32x32", stages=1, retakes=[{"shot": "d", "start": 5, "end": 6}])
    part = render(track, "part.mkv", shots="b")
    assert {chunk["shot"] for chunk in part.chunks} == {2, 3} and len(denoised) == len(part.chunks)
    whole = render(track)
    assert len(denoised) == len(whole.chunks)
    assert np.array_equal(frames_of(part), frames_of(whole)[41:65])
    assert np.array_equal(sound_of(part), sound_of(whole)[:, 82_000:130_000])


def test_a_seed_and_a_size_override_the_scripts(render, tmp_path):
    film(C).save(tmp_path / "a.toml")
    assert same(
        render(tmp_path / "a.toml", seed=5, size="128x64"), render(film(C, seed=5, size="128x64"), "b.mkv", work=None)
    )


@pytest.mark.slow
def test_a_chosen_take_costs_no_chunk(demo, render, tmp_path):
    track = film(A, B, C)
    first = pictures(render(track))
    takes = demo.takes(track, tmp_path / "takes", shot="b", n=2, work=tmp_path / "w", progress=False)
    assert sorted(path.name for path in (tmp_path / "takes").iterdir()) == [
        ".ltxchain-files",
        "b-seed-3.mp4",
        "b-seed-4.mp4",
        "b-takes.png",
    ]
    assert not np.array_equal(*map(frames_of, takes.videos.values()))
    video = render(film(A, B | {"seed": 4}, C))
    assert new_shots(video) == set() and pictures(video)["b"] != first["b"]
    assert list(demo.takes(track, tmp_path / "takes", shot=2, n=1, work=tmp_path / "w", progress=False).videos) == [5]


def test_a_retake_can_be_retaken(render):
    first, second = {"start": 0.4, "end": 1.2, "seed": 1}, {"start": 0.7, "end": 1, "seed": 2}
    once = render(film(A, retakes=[first]), "once.mkv")
    twice = render(film(A, retakes=[first, second]))
    assert all(chunk["reused"] for chunk in twice.chunks[: len(once.chunks)]) and not twice.chunks[-1]["reused"]
    assert not same(once, twice)
    assert [(retake["start"], retake["end"]) for retake in twice.retakes] == [(9, 33), (17, 25)]


@pytest.mark.slow
def test_pruning_keeps_just_what_the_film_uses(render, tmp_path):
    render(pinned(A, B, C))
    before = render(pinned(A, D, C)).work_bytes
    theirs = tmp_path / "w" / f"{'0' * 32}.mp4"
    theirs.touch()
    pruned = render(pinned(A, D, C), prune=True)
    theirs.unlink()  # which fails if pruning took it
    alone = render(pinned(A, D, C), "alone.mkv", work=tmp_path / "other")
    assert {path.name for path in (tmp_path / "w").iterdir()} == {path.name for path in (tmp_path / "other").iterdir()}
    assert pruned.work_bytes == alone.work_bytes < before
    with pytest.raises(ltxchain.InputError, match="needs the whole film"):
        render(pinned(A), prune=True, draft=True)


def test_the_bar_names_the_shot_and_the_chunk(render):
    details = []
    render(film(A), progress=lambda label, *_: details.append(label.detail) if label == "Denoising" else None)
    assert "shot 1 ('a'), chunk 2, stage 1" in details


@pytest.mark.slow
def test_a_mix_costs_nothing_and_a_line_recorded_again_costs_its_shot(render, tmp_path):
    def narrated(hertz, **keys):
        line = write_sound(tmp_path / "line.wav", tone(hertz, 1))
        return render(film(A, {**B, "frames": None, "audio": line}, C, **keys))

    narrated(300)
    assert new_shots(narrated(500)) == {"b"}
    mixed = narrated(500, mix=write_sound(tmp_path / "mix.wav", tone(700, 4)))
    assert (new_shots(mixed), mixed.decoded_frames) == (set(), 0)
    assert np.abs(sound_of(mixed)[:, :48_000] - tone(700, 1)).max() < 1e-3


def edited(keys, choose, image):
    """After one random edit."""
    shots = [dict(shot) for shot in keys["shots"]]
    number = choose.randrange(len(shots))
    keys = keys | {"shots": shots}
    match choose.choice(
        ["insert", "delete", "swap", "prompt", "length", "seed", "join", "retake", "keyframe", "drift"]
    ):
        case "insert":
            shots.insert(number, {"prompt": YELLOW, "frames": choose.randint(16, 60), "seed": choose.randrange(99)})
        case "delete" if len(shots) > 2:
            del shots[number]
        case "swap":
            shots[number], shots[number - 1] = shots[number - 1], shots[number]
        case "prompt":
            shots[number]["prompt"] = choose.choice([RED, GREEN, BLUE])
        case "length":
            shots[number]["frames"] = choose.randint(16, 130)
        case "join":
            shots[number]["join"] = "continue" if shots[number].get("join") == "cut" else "cut"
        case "retake":
            retake = {"shot": choose.randint(1, 2), "start": choose.uniform(0, 0.3), "end": 0.6, "seed": number}
            keys["retakes"] = [*keys.get("retakes", []), retake]
        case "keyframe":
            keys["keyframes"] = [{"shot": choose.randint(1, 2), "at": choose.choice([0.1, 0.5, "end"]), "image": image}]
        case "drift":
            keys["drift"] = choose.choice([0, 0.5])
        case _:
            shots[number]["seed"] = choose.randrange(99)
    return keys


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.parametrize("seed", [0, 2])
def test_after_any_edits_the_film_is_that_of_an_empty_folder(demo, render, tmp_path, seed):
    choose = random.Random(seed)
    image = write_image(tmp_path / "key.png", scenes.draw_frame("red", "black", (0.3, 0.3)))
    keys = {"size": "64x64", "window": 41, "overlap": 9, "shots": [A | {"frames": 130}, B | {"join": "continue"}, C]}
    if seed == 2:
        keys["audio"] = write_sound(tmp_path / "song.wav", tone(440, 15))
    render(Track(**keys))
    for step in range(4):
        keys = edited(keys, choose, image)
        track = Track(**keys)
        if choose.random() < 0.3:
            render(track, "draft.mkv", draft=True, shots=choose.choice([None, 1, 2]))
        plan = demo.plan(track, output=tmp_path / "film.mkv", work=tmp_path / "w")
        video = render(track)
        assert sum(not chunk["reused"] for chunk in video.chunks) == sum(shot["new"] for shot in plan.shots)
        assert video.decoded_frames == plan.decoded_frames
        assert same(video, render(track, f"fresh-{step}.mkv", work=None)), keys
