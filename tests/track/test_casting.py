"""A script's cast, its style and its weights, and the files that it names."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from ltxchain import InputError, Track
from ltxchain.base.errors import Place
from ltxchain.output.excerpts import script_for
from ltxchain.output.tags import with_base_names
from ltxchain.script.sheets import Column, Frame, read_sheet
from ltxchain.track.advice import advice
from ltxchain.track.casting import shot_casting
from ltxchain.track.track import lora_files_of, media_of, one_shot, with_located_files
from ltxchain.track.windows import audio_latents_touching, plan_runs
from tests.support.pace import taking_under

pytestmark = pytest.mark.usefixtures("props")

CAST = {
    "mara": {"look": "a woman", "images": ["a.png", "b.png"], "voice": "line.wav"},
    "tower": {"look": "a lighthouse", "images": "b.png", "lora": "tower.safetensors:0.5"},
    "tom": {"voice": "song.wav"},
    "Zoë": {"look": "a girl"},
    "マラ": {"look": "女"},
}


def film(*shots, **keys):
    shots = [{"seconds": 2} | ({"prompt": shot} if isinstance(shot, str) else shot) for shot in shots]
    return Track(**{"cast": CAST, "shots": shots} | keys)


def windows(track):
    return [window for run in plan_runs(track) for window in run.windows]


@pytest.mark.parametrize(
    ("prompt", "style", "read"),
    [
        ("@mara climbs @Tower.", None, "a woman climbs a lighthouse."),
        ("@mara's hat, @mara-like, (@tom)", None, "a woman's hat, a woman-like, (tom)"),
        ("@zoe\u0308と@マラが歩く", None, "a girlと女が歩く"),
        ("me@example.org, 5 @ 3, @@home", None, "me@example.org, 5 @ 3, @home"),
        ("Rain", "35 mm", "Rain. 35 mm"),
        ("She says: 'Go.'", "lit like @tower", "She says: 'Go.' lit like a lighthouse"),
    ],
)
def test_looks_and_the_style_are_written_into_a_prompt(prompt, style, read):
    assert windows(film(prompt, style=style))[0].prompt == read


def test_with_no_cast_an_at_sign_is_plain_text():
    assert windows(film("@mara, @@home", cast=None))[0].prompt == "@mara, @@home"


@pytest.mark.parametrize(
    ("shot", "keys", "pictured", "speaker", "warning"),
    [
        ({}, {}, ["tower", "mara"], "mara", None),
        ({"speaker": "@Tom"}, {}, ["tower", "mara"], "tom", None),
        ({"speaker": "none", "sheet": "a.png"}, {}, [], None, None),
        ({"audio": "line.wav"}, {}, ["tower", "mara"], None, "voice of 'mara' plays no part in shot 1"),
        ({"reference": "drone.mp4"}, {}, [], "mara", "its sheet of images plays no part"),
        ({"speaker": "Ann"}, {"cast": None}, [], None, "the script has no cast"),
        ({"speaker": "Ann, off screen"}, {"cast": None}, [], None, "the script has no cast"),
        ({}, {"cast": CAST | {"tom": {"voice": "long.wav"}}}, ["tower", "mara"], "mara", "first 10 s"),
    ],
)
def test_who_is_pictured_and_who_speaks(shot, keys, pictured, speaker, warning):
    track = film({"prompt": "@tower, @mara, @tom and @mara"} | shot, **keys)
    _, casting = shot_casting(track, 0)
    assert ([each.name for each in casting.pictured], casting.speaker and casting.speaker.name) == (pictured, speaker)
    assert [warning in line for line in advice(track, plan_runs(track), (64, 48))] == ([True] if warning else [])


def test_changing_a_member_changes_only_the_windows_that_name_it():
    shots = ["@mara", {"prompt": "@tower", "join": "cut"}]
    retakes = [{"shot": 2, "start": 1, "prompt": "@mara again"}]
    before = windows(film(*shots, retakes=retakes))
    after = windows(film(*shots, retakes=retakes, cast=CAST | {"mara": {"look": "a man"}}))
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True, False]


def test_a_voiced_shot_is_one_chunk_where_that_fits_and_any_shot_may_have_its_own_window():
    shots = [("@mara", 20, None), ("@mara", 12, None), ("@mara", 30, None), ("@mara", 8, 121), ("@tower", 8, 241)]
    track = film(*({"prompt": prompt, "seconds": seconds, "window": window} for prompt, seconds, window in shots))
    assert [sum(window.shot == index for window in windows(track)) for index in range(5)] == [1, 1, 8, 2, 1]
    too_long, own_window = advice(track, plan_runs(track), (64, 48))
    assert "shot 3 has a voice and 8 chunks" in too_long and "remove its window" in own_window


def test_a_retake_of_one_modality_generates_none_of_the_other():
    retakes = [{"start": 1, "end": 8, "only": only} for only in ("sound", "Picture")]
    retaken = [window for window in windows(film({"prompt": "@tower", "seconds": 9}, retakes=retakes)) if window.retake]
    sound, picture = ([window for window in retaken if window.only == only] for only in ("sound", "picture"))
    assert [latent for window in sound for latent in window.audio.generated] == list(range(25, 201))
    assert [latent for window in picture for latent in window.video.generated] == list(range(3, 25))
    assert not any(window.video.generated or window.casting.pictured for window in sound)
    assert not any(window.audio.generated for window in picture)
    assert audio_latents_touching(Fraction(1, 100), Fraction(5, 100)) == range(1, 2)

    driven = film("a", audio="song.wav", mix=None, retakes=[{"shot": 1, "only": "sound"}])
    assert "covers only sound that is given" in advice(driven, plan_runs(driven), (64, 48))[-1]


@pytest.mark.parametrize(
    ("shot", "cast", "place", "words", "suggestion"),
    [
        ({"prompt": "@marra walks"}, {}, ("shot", 1, "prompt"), "did you mean '@mara'", "mara"),
        ({"prompt": "@gulls"}, {}, ("shot", 1, "prompt"), "@@ for a plain @", None),
        ({"prompt": "@mara " * 2000}, {}, ("shot", 1, "prompt"), "14,000 characters", None),
        ({"speaker": "tomm"}, {}, ("shot", 1, "speaker"), "did you mean 'tom'", "tom"),
        ({"speaker": "tower"}, {}, ("shot", 1, "speaker"), "has no voice", None),
        ({"window": 25}, {}, ("shot", 1, "window"), "33 or more", None),
        ({}, {"mara": {"images": ["a.png", "line.wav"]}}, ("cast", 1, "images"), "cast 'mara': images", None),
        ({}, {"mara": {"image": "a.png"}}, ("cast", 1, "image"), "did you mean 'images'", "images"),
        ({}, {"tom": {"voice": "hush.wav"}}, ("cast", 3, "voice"), "is silent", None),
        ({}, {"tom": {"voice": "blip.wav"}}, ("cast", 3, "voice"), "lasts only 0.2 s", None),
        ({}, {"tom": {"lora": "gone.safetensors"}}, ("cast", 3, "lora"), "does not exist", None),
        ({}, {"tom": {"look": "@mara's son"}}, ("cast", 3, "look"), "write it out", None),
        ({}, {"MARA": {}}, ("cast", 6, "name"), "also member 1's", None),
        ({"prompt": "@old man"}, {"old man": {}}, ("cast", 6, "name"), "one word", None),
        ({}, {"look": "a woman"}, (None, None, "cast"), "outside any member", None),
    ],
)
def test_one_slip_with_the_cast_is_one_mistake_with_its_place(shot, cast, place, words, suggestion):
    with pytest.raises(InputError, match=words) as caught:
        film({"prompt": "@mara"} | shot, cast=CAST | cast)
    assert (caught.value.place, caught.value.suggestion, caught.value.mistakes) == (Place(*place), suggestion, ())


def everything():
    shots = [{"title": 1984}, {"prompt": "@mara", "sheet": "a.png"}, {"still": "b.png"}, {"footage": "drone.mp4"}]
    weights = {"model": "demo", "lora": ["tower.safetensors", "some/repo:0.00001"], "sheet_lora": "tower.safetensors"}
    return film(*shots, style="35 mm", identity_guidance=0, subtitles="words.lrc", handles=0.1, fade_out=1, **weights)


def test_a_cast_and_weights_come_back_equal_by_every_route(props):
    track = everything()
    lora = str(props / "tower.safetensors")
    assert track.options == {"model": "demo", "lora": ((lora, 1), ("some/repo", 1e-5)), "sheet_lora": (lora, 1)}
    assert (
        Track(**json.loads(json.dumps(track.to_dict()))) == track.replace(cast=track.cast, shots=track.shots) == track
    )
    Path("scripts").mkdir()
    for name in ("a.json", "scripts/a.toml"):
        assert Track.read(track.save(name)) == track
    assert 'lora = "../tower.safetensors:0.5"' in Path("scripts/a.toml").read_text("utf-8")
    assert one_shot("@mara", cast=CAST, style="35 mm").cast == track.cast


def test_a_cast_may_be_a_table_beside_a_table_of_shots():
    columns = [Column("Name", ["mara"]), Column("look", ["a woman"]), Column("images", ["a.png; b.png"])]
    rows = read_sheet(Frame(columns, 1), "cast", "cast", print).rows
    Path("a.csv").write_text("title,prompt,seconds,join\nThe Keeper,,1,\n,@mara,1,fade\n")
    track = Track.read("a.csv", cast=rows)
    assert (len(track.cast[0].images), windows(track)[0].prompt) == (2, "a woman")


def test_every_file_is_listed_and_a_script_from_elsewhere_opens_only_what_it_is_given(props):
    track = everything()
    files = {"a.png", "b.png", "line.wav", "song.wav", "drone.mp4", "words.lrc"}
    assert (media_of(track), lora_files_of(track)) == ({props / name for name in files}, {props / "tower.safetensors"})

    tagged = with_base_names(track.to_dict(), (64, 48))
    assert str(props) not in json.dumps(tagged) and "model" not in tagged
    asked = set()

    def locate(name):
        asked.add(name)
        if "/" in name:
            raise InputError("was not sent")
        return props / name

    assert with_located_files(tagged, locate).cast == track.cast
    assert asked == files | {"tower.safetensors"}
    for keys in ({"Voice-LoRA": "some/repo"}, {"cast": [{"name": "mara", "Images": [str(props / "a.png")]}]}):
        with pytest.raises(InputError, match="was not sent"):
            with_located_files(tagged | keys, locate)


def test_an_excerpt_has_only_the_members_of_its_shots():
    track = film("@mara", {"prompt": "@tower", "join": "cut", "speaker": "tom"})
    runs = plan_runs(track)
    fields, _ = script_for(track, runs, {1}, runs[1].windows)
    assert list(fields["cast"]) == ["tower", "tom"]


@pytest.mark.slow
def test_a_script_that_is_all_names_is_read_in_seconds():
    cast = {f"m{number}": {} for number in range(5_000)}
    with taking_under(10), pytest.raises(InputError, match="1,000 mistakes"):
        film(*["@" + "x-" * 40 + " @m1" * 100] * 1_000, cast=cast)
