"""Trims, dissolves, fades, titles, stills, footage and subtitles, from a script to its files."""

import random
import shutil
from fractions import Fraction

import numpy as np
import opentimelineio as otio
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ltxchain
from ltxchain import InputError, LtxchainWarning, Track
from ltxchain.media.frames import read_frames
from ltxchain.media.images import read_still
from ltxchain.media.sound import read_sound
from ltxchain.media.timed_text import read_cues
from ltxchain.media.titles import draw_title
from ltxchain.placement.placement import Placement
from ltxchain.track.pinning import pins_for
from tests.support.media_files import flat, numbered, numbers, quadrants, tone, write_clip, write_image, write_sound
from tests.support.outputs import BLUE, GREEN, RED, frames_of, same, sound_of
from tests.support.subtitles import subtitles_of, timecode_of

pytestmark = [pytest.mark.filterwarnings("ignore:The picture"), pytest.mark.usefixtures("two_steps")]

SAMPLES = 2_000  # of a frame
TINY = {"size": "64x32", "stages": 1, "window": 49, "overlap": 9}
A = {"name": "a", "prompt": RED, "frames": 24, "seed": 0, "extent": "6+24+6"}
B = {"name": "b", "prompt": BLUE, "frames": 24, "seed": 1, "extent": "6+24+6", "join": "cut"}
DISSOLVE = {"join": "dissolve", "transition": 1 / 3}  # four frames on each side


def film(*shots, **keys):
    return Track(shots=list(shots), **TINY | {"handles": 0.25} | keys)


def card(shot, frames=12, **keys):
    return {"frames": frames, "join": "cut", **shot, **keys}


def heard(path):
    return np.hstack(list(read_sound(path, 48_000)))


def new_chunks(video):
    return sum(not chunk["reused"] for chunk in video.chunks)


@pytest.fixture(scope="module")
def first(demo, two_steps, tmp_path_factory):
    """The folder of a plain cut from A to B, with its clips and its work."""
    folder = tmp_path_factory.mktemp("first")
    demo.render(film(A, B), folder / "film.mkv", work=folder / "work", clips=folder / "clips", progress=False)
    return folder


@pytest.fixture(scope="module")
def takes(first):
    """All 36 frames of each."""
    return [read_frames(path) for path in sorted((first / "clips").glob("*.mkv"))]


@pytest.fixture(scope="module")
def sounds(first):
    return [heard(path) for path in sorted((first / "clips").glob("*.mkv"))]


@pytest.fixture
def render(demo, first, tmp_path):
    shutil.copytree(first / "work", tmp_path / "work")

    def render(track, name="film.mkv", **options):
        return demo.render(track, tmp_path / name, **{"work": tmp_path / "work", "progress": False} | options)

    return render


def test_a_film_shows_its_takes_without_their_handles(first, takes):
    # Every frame differs, so the tests here notice one that is out of place.
    assert [len({frame.tobytes() for frame in take}) for take in takes] == [36, 36]
    assert_array_equal(read_frames(first / "film.mkv"), np.concatenate([take[6:30] for take in takes]))


def test_a_trim_decodes_only_its_own_shot(render, takes, sounds):
    video = render(film(A | {"skip": 0.125, "frames": 15}, B))
    assert (new_chunks(video), video.decoded_frames) == (0, 24)
    assert_array_equal(frames_of(video), np.concatenate([takes[0][9:24], takes[1][6:30]]))
    assert_array_equal(video.read_sound(0, 14), sounds[0][:, 9 * SAMPLES : 23 * SAMPLES])
    assert not video.read_sound(14, 15)[:, -1].any()  # so that the new cut does not click


def test_a_cut_moves_within_the_handles(render, takes):
    video = render(film(A | {"frames": 19}, B | {"skip": -5 / 24, "frames": 29}))
    assert new_chunks(video) == 0
    assert_array_equal(frames_of(video), np.concatenate([takes[0][6:25], takes[1][1:30]]))


def test_a_dissolve_mixes_the_handles_across_its_cut(demo, render, takes, sounds, tmp_path):
    track = film(A, B | DISSOLVE)
    plan = demo.plan(track, output=tmp_path / "film.mkv", work=tmp_path / "work")
    video = render(track)
    frames = frames_of(video)
    assert (new_chunks(video), video.frames, video.decoded_frames) == (0, 48, plan.decoded_frames)
    assert_array_equal(frames[:20], takes[0][6:26])
    assert_array_equal(frames[28:], takes[1][10:30])
    share = ((np.arange(8) + 0.5) / 8)[:, None, None, None]
    assert_allclose(frames[20:28], (1 - share) * takes[0][26:34] + share * takes[1][2:10], atol=0.5)

    angle = (np.arange(8 * SAMPLES) + 0.5) / (8 * SAMPLES) * np.pi / 2
    leaving, coming = sounds[0][:, 26 * SAMPLES : 34 * SAMPLES], sounds[1][:, 2 * SAMPLES : 10 * SAMPLES]
    assert min(leaving.std(), coming.std()) > 1e-3
    assert_allclose(video.read_sound(20, 28), np.cos(angle) * leaving + np.sin(angle) * coming, atol=1e-6)

    part = render(track, "part.mkv", shots="b", work=None)  # It needs the other's handle.
    assert_array_equal(frames_of(part), frames[24:])
    assert_array_equal(sound_of(part), video.read_sound(24))


@pytest.mark.slow
def test_a_take_and_a_preview_show_their_shot_alone(demo, render, takes, tmp_path):
    track = film(card({"title": "One"}), A | {"join": "fade"}, B | DISSOLVE)
    tried = demo.takes(track, tmp_path / "takes", shot="b", n=1, work=tmp_path / "other", progress=False)
    assert {chunk["shot"] for video in tried.videos.values() for chunk in video.chunks} == {3}
    render(track, preview=tmp_path / "dailies")
    previews = sorted((tmp_path / "dailies").glob("*.mp4"))
    assert [path.name for path in previews] == ["002-a.mp4", "003-b.mp4"]
    assert np.abs(read_frames(previews[1]).astype(int) - takes[1][6:30]).mean(axis=(1, 2, 3)).max() < 4


def test_a_film_with_nothing_to_preview_is_still_delivered(render, tmp_path):
    video = render(film(card({"title": "One"}), B), shots=1, preview=tmp_path / "dailies")
    assert video.frames == 12 and not list(tmp_path.glob("dailies/*.mp4"))


def test_fades_reach_black_and_silence(render, tmp_path):
    white = {"still": write_image(tmp_path / "white.png", flat((240, 240, 240), (64, 32)))}
    lines = [write_sound(tmp_path / f"{n}.wav", np.full((2, 24_000), 0.5, np.float32)) for n in "ab"]
    shots = card(white, audio=lines[0]), card(white, audio=lines[1], join="fade", transition=1 / 3)
    video = render(film(*shots, fade_in=1 / 8, fade_out=1 / 12))
    levels = [0, 80, 160, *[240] * 5, 180, 120, 60, 0, 0, 60, 120, 180, *[240] * 6, 120, 0]
    assert frames_of(video)[:, 0, 0, 0].tolist() == levels
    ramps = np.interp(np.arange(24 * SAMPLES) / SAMPLES, [0, 3, 8, 12, 16, 22, 24], [0, 0.5, 0.5, 0, 0.5, 0.5, 0])
    assert_allclose(sound_of(video)[0], ramps, atol=1e-4)


@pytest.mark.parametrize("key", ["audio", "mix"])
def test_a_song_plays_through_transitions_and_fades_with_the_film(render, tmp_path, key):
    song = tone(301, 1.5)
    shots = [card({"title": join}, join=join, transition=None) for join in ("cut", "dissolve", "fade")]
    track = film(*shots, fade_out=1 / 8, **{key: write_sound(tmp_path / "song.wav", song)})
    sound = sound_of(render(track, clips=tmp_path / "clips"))
    assert_allclose(sound[:, : 33 * SAMPLES], song[:, : 33 * SAMPLES], atol=1e-4)
    assert np.abs(sound[:, -100:]).max() < 0.01
    padded = np.pad(song, ((0, 0), (6 * SAMPLES, 6 * SAMPLES)))
    for number, clip in enumerate(sorted((tmp_path / "clips").glob("*.mkv"))):
        assert_allclose(heard(clip), padded[:, 12 * number * SAMPLES :][:, : 24 * SAMPLES], atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_titles_and_fades_are_not_called_flat_or_frozen(render):
    video = render(film(card({"title": "."}), A | {"join": "cut"}, fade_out=1))
    assert [chunk["contrast"] for chunk in video.chunks] == [None]


def test_a_title_and_a_still_load_no_model(render, takes, tmp_path, monkeypatch):
    monkeypatch.delattr(Placement, "run")
    logo = write_image(tmp_path / "logo.png", quadrants((120, 64)))
    track = film(card({"title": "Маяк"}), A | {"join": "cut"}, card({"still": logo}), B)
    video = render(track)
    frames = frames_of(video)
    assert (video.decoded_frames, [row["prompt"] for row in video.shots[::2]]) == (0, ["Маяк", "logo.png"])
    assert (frames[:12] == draw_title("Маяк", None, (64, 32))).all() and frames[0].any()
    assert (frames[36:48] == read_still(logo, (64, 32))).all()
    assert_array_equal(frames[12:36], takes[0][6:30])
    assert not video.read_sound(0, 12).any() and video.read_sound(12, 36).any()

    write_image(logo, flat((0, 200, 0), (120, 64)))
    assert frames_of(render(track))[40, 0, 0].tolist() == [0, 200, 0]


@pytest.mark.filterwarnings("ignore:.*frames are dropped")
@pytest.mark.parametrize("late", [Fraction(0), Fraction(3, 4)])
def test_footage_is_shown_from_its_time_with_its_sound(render, tmp_path, late):
    sound = tone(310, 2) * np.linspace(0, 1, 96_000, dtype=np.float32)
    options = {"sound": sound, "sound_start": late, "sound_codec": "pcm_s24le"}
    drone = write_clip(tmp_path / "drone.mkv", numbered(96, (64, 32)), 48, **options)
    video = render(film(card({"footage": drone}, 24, skip=0.5)), clips=tmp_path / "clips")
    assert numbers(frames_of(video)) == list(range(24, 72, 2))
    in_step = np.pad(sound, ((0, 0), (int(late * 48_000), 0)))
    assert_allclose(sound_of(video), in_step[:, 24_000:72_000], atol=1e-6)
    [clip] = (tmp_path / "clips").glob("*.mkv")
    assert (numbers(read_frames(clip)), timecode_of(clip)) == (list(range(12, 84, 2)), "00:00:00:06")


def test_a_pause_follows_a_line(render, tmp_path):
    line = write_sound(tmp_path / "line.wav", tone(700, 0.5))
    video = render(film({"prompt": RED, "audio": line, "pause": 0.25}))
    assert_allclose(sound_of(video), np.pad(tone(700, 0.5), ((0, 0), (0, 12_000))), atol=1e-4)


def test_a_scene_that_is_continued_later_goes_on_where_it_left_off(render):
    opening, later = {"name": "a", "prompt": RED, "frames": 20}, {"prompt": GREEN, "frames": 28, "seed": 5}
    straight = render(film(opening, later, handles=None), "straight.mkv")
    video = render(film(opening, B, later | {"join": "cut", "continues": "a"}, handles=None))
    assert (new_chunks(video), video.decoded_frames) == (0, 0)
    assert_array_equal(np.delete(frames_of(video), range(20, 44), axis=0), frames_of(straight))
    assert_array_equal(video.read_sound(45), straight.read_sound(21))


def test_subtitles_are_a_track_and_lie_beside_the_clips(render, tmp_path):
    (tmp_path / "song.srt").write_text("1\n0:00:00,5 --> 0:00:01,25\nOne\n\n2\n0:00:01,5 --> 0:00:09,0\nTwo\n")
    track = film(A, B, subtitles=tmp_path / "song.srt")
    video = render(track, clips=tmp_path / "clips")
    assert (video.decoded_frames, subtitles_of(video.path)) == (0, [(0.5, 1.25, "One"), (1.5, 2, "Two")])
    beside = read_cues(tmp_path / "clips" / "subtitles.srt")
    assert [(cue.start, cue.end, cue.words) for cue in beside] == subtitles_of(video.path)
    assert subtitles_of(render(track, "part.mkv", shots="b").path) == [(0, 0.25, "One"), (0.5, 1, "Two")]
    with pytest.warns(LtxchainWarning, match="has no subtitles"):
        render(track, "film.gif")
    render(film(A, B), clips=tmp_path / "clips")
    assert not (tmp_path / "clips" / "subtitles.srt").exists()


def test_the_timeline_has_the_ranges_and_the_transitions(render, takes, tmp_path):
    shots = A | {"skip": 0.125, "frames": 21}, B | DISSOLVE, card({"title": "End"}, join="fade", transition=0.25)
    video = render(film(*shots, fade_in=0.125, fade_out=0.25), clips=tmp_path / "clips")
    timeline = otio.adapters.read_from_file(str(tmp_path / "clips" / "timeline.otio"))

    def described(item):
        if isinstance(item, otio.schema.Transition):
            return item.name, item.in_offset.value, item.out_offset.value
        return item.name, item.source_range.start_time.value, item.source_range.duration.value

    assert list(map(described, timeline.tracks[0])) == [
        *[("Fade in", 0, 3), ("a", 9, 21), ("Dissolve", 4, 4), ("b", 6, 24), ("Fade out", 3, 0), ("Black", 0, 0)],
        *[("Fade in", 0, 3), ("Shot 3", 6, 12), ("Fade out", 6, 0)],
    ]
    assert timeline.duration().value == video.frames == 57
    for clip, take in zip(timeline.tracks[0].find_clips(), takes, strict=False):
        file = tmp_path / "clips" / clip.media_reference.target_url
        assert_array_equal(read_frames(file), take)
        assert (timecode_of(file), len(take)) == ("00:00:00:00", clip.available_range().duration.value)
    assert_array_equal(heard(tmp_path / "clips" / "sound.wav"), sound_of(video))


def test_a_pinned_script_is_trimmed_for_nothing(demo, render, tmp_path):
    script = tmp_path / "film.toml"
    shot = f'[[shot]]\nprompt = "{GREEN}"\nframes = 20\njoin = "cut"\n'
    script.write_text('size = "64x32"\nstages = 1\n' + shot * 2)
    before = frames_of(render(script))
    script.write_text(script.read_text().replace("frames = 20", "frames = 11", 1))
    [notice] = demo.plan(script, work=tmp_path / "work").notices
    assert "ltxchain pin" in notice
    for other in ({"size": "32x32"}, {"seed": 1}, {"style": "on film"}):  # No take would be saved.
        assert not demo.plan(Track.read(script, **other), work=tmp_path / "work").notices
    ltxchain.pin(script, work=tmp_path / "work")
    video = render(script)
    assert new_chunks(video) == 0
    assert_array_equal(frames_of(video), np.delete(before, range(11, 20), axis=0))


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.parametrize("early", [{"extent": "6+24+6"}, {"skip": 0.25}, {"audio": "song.wav"}], ids=str)
def test_a_take_that_starts_before_the_song_changes_no_other(demo, render, tmp_path, monkeypatch, early):
    monkeypatch.chdir(tmp_path)
    song = write_sound(tmp_path / "song.wav", tone(440, 2))
    render(film(card({"title": "One"}, 24), B, audio=song))
    track = film(A | {"extent": None} | early, B, audio=song)
    assert [shot["new"] for shot in demo.plan(track, work=tmp_path / "work").shots] == [1, 0]
    assert new_chunks(render(track)) == 1


def edited(keys, choose, folder):
    """After one random edit, which may be a mistake."""
    shots = [dict(shot) for shot in keys["shots"]]
    number = choose.randrange(len(shots))
    shot = shots[number]
    keys = keys | {"shots": shots}
    sources = [{"title": "Fin"}, {"still": folder / "logo.png"}, {"footage": folder / "drone.mkv", "skip": 0.5}]
    match choose.choice(["pin", "trim", "skip", "join", "join", "card", "continues", "line", "retake", "move", "ends"]):
        case "pin":
            for index, pin in pins_for(Track(**keys), None).items():
                shots[index] |= pin
        case "trim":
            shot["frames"] = max(10, shot["frames"] + choose.randint(-9, 5))
        case "skip":
            shot["skip"] = choose.randint(-4, 6) / 24
        case "join":
            shot |= {"join": choose.choice(["dissolve", "dissolve", "fade"]), "transition": choose.randint(1, 9) / 24}
        case "card":
            shots.insert(number, card(choose.choice(sources), 14, join=choose.choice(["cut", "dissolve"])))
        case "continues":
            join = choose.choice(["cut", "dissolve"])
            shots.append({"prompt": GREEN, "frames": 16, "join": join, "continues": choose.choice("ab")})
        case "line":
            shot["audio"] = folder / "line.wav"
        case "retake":
            keys["retakes"] = [{"shot": number + 1, "start": 0.1, "end": 0.3, "seed": number}]
        case "move":
            shots.insert(choose.randrange(len(shots)), shots.pop(number))
        case _:
            keys |= {"fade_in": choose.randint(0, 5) / 24, "fade_out": 0.2, "subtitles": folder / "words.lrc"}
    return keys


def write_sources(folder):
    write_image(folder / "logo.png", quadrants((64, 32)))
    write_clip(folder / "drone.mkv", numbered(48, (64, 32)), sound=tone(500, 2), sound_codec="flac")
    write_sound(folder / "line.wav", tone(700, 0.4))
    write_sound(folder / "song.wav", tone(440, 9) * np.linspace(0, 1, 432_000, dtype=np.float32))
    (folder / "words.lrc").write_text("[00:00.20] One\n[00:01.10] Two\n")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.parametrize("seed", range(3))
def test_after_any_cutting_the_film_is_that_of_an_empty_folder(demo, render, tmp_path, seed):
    choose = random.Random(seed)
    write_sources(tmp_path)
    keys = TINY | {"handles": 0.25, "shots": [A, B, {"prompt": GREEN, "frames": 17}]}
    keys |= [{}, {"fps": 23.976}, {"audio": tmp_path / "song.wav"}][seed % 3]
    for step in range(2):
        done = 0
        while done < 7:
            try:
                track = Track(**(changed := edited(keys, choose, tmp_path)))
            except InputError:
                continue
            keys, done = changed, done + 1
        if choose.random() < 0.5:
            render(track, "part.mkv", shots=choose.randint(1, 3), clips=tmp_path / f"clips-{step}")
        plan = demo.plan(track, output=tmp_path / "film.mkv", work=tmp_path / "work")
        video = render(track)
        assert (new_chunks(video), video.decoded_frames) == (
            sum(shot["new"] for shot in plan.shots),
            plan.decoded_frames,
        )
        fresh = render(track, f"fresh-{step}.mkv", work=None)
        assert same(video, fresh) and subtitles_of(video.path) == subtitles_of(fresh.path), keys
        assert sound_of(video).shape[1] == round(track.frames / track.fps * 48_000)
