"""What the page's changes do to a script's text, and how they meet a text editor's."""

import random
import tomllib

import pytest
from pydantic import TypeAdapter

from ltxchain import InputError, Track
from ltxchain.server.answers import Refusal
from ltxchain.studio import script_file
from ltxchain.studio.edits import Edit
from ltxchain.studio.history import History
from ltxchain.studio.merging import new_id
from ltxchain.studio.outline import Outline
from ltxchain.studio.script_file import ScriptFile
from ltxchain.studio.shot_list import Rendered
from ltxchain.track.pinning import film_record
from tests.support.media_files import flat, tone, write_image, write_sound

TEXT = '''\
# My film.
handles = 0.5   # for the cuts

# --- Act 1 ---

# The storm.
[[shot]]   # first
name = "storm"
prompt = """
[[shot]] is only words here.
# So is this."""
seconds = 2   # long enough

[[retake]]
shot = 1
start = 0.5
end = 1

[[Shot]]
  Prompt = 'The keeper'
  frames = 30
  join = "cut"
  # seed = 9

# --- Act 2 ---

[[shot]]
name = "calm"
prompt = "Gulls"
seconds = 1.1
continues = "storm"

[cast.mara]
images = [
    # none yet
]
'''


class Script:
    def __init__(self, folder, text=TEXT):
        self.path = folder / "film.toml"
        self.path.write_bytes(text.encode())
        (folder / "history").mkdir(exist_ok=True)
        self.rendered = Rendered()
        self.reopen()

    def reopen(self):
        self.file = ScriptFile(self.path, History(self.path.with_name("history")), "a model")
        self.file.refresh()

    def as_if_rendered(self):
        self.rendered = Rendered(film_record(self.track))

    def do(self, do, id=None, **edit):
        self.file.refresh()
        self.file.change(TypeAdapter(Edit).validate_python({"do": do, "id": id or new_id(), **edit}), self.rendered)

    def set(self, shot, key, value, **more):
        self.do("set", table="shot", row=self.ids[shot], key=key, value=value, **more)

    def save(self, text):
        self.path.write_bytes(text.encode())
        self.file.refresh()

    ids = property(lambda self: self.file.reading.ids)
    text = property(lambda self: self.path.read_bytes().decode())
    track = property(lambda self: Track.read(self.path))


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)


def takes(track):
    return {
        shot.prompt: (shot.seed, shot.frames, take.extent) for shot, take in zip(track.shots, track.takes, strict=True)
    }


@pytest.mark.parametrize(
    "text",
    [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.rstrip(), "", "# only words", '"a=b" = 1#c\n[scales]\n\n'],
)
def test_an_outline_gives_its_text_back(text):
    assert str(Outline(text)) == text


@pytest.mark.parametrize("form", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["unix", "windows"])
def test_a_key_changes_and_nothing_else_does(tmp_path, form):
    script = Script(tmp_path, form(TEXT))
    script.set(1, "prompt", 'He says "no" \\ #1\n[[shot]]')
    script.do("set", table="track", key="handles", value="0.50")
    script.do("set", table="track", key="style", value="35")
    expected = TEXT.replace("'The keeper'", r'"He says \"no\" \\ #1\n[[shot]]"').replace(
        "0.5   # for the cuts\n", '0.50   # for the cuts\nstyle = "35"\n'
    )
    assert script.text == form(expected)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_in_triple_quotes_stays_on_its_lines(tmp_path, newline):
    script = Script(tmp_path, TEXT.replace("\n", newline))
    script.set(0, "prompt", 'Rain.\nHe says "no".')
    assert 'prompt = """\nRain.\nHe says "no"."""\nseconds'.replace("\n", newline) in script.text
    chance = random.Random(0)
    table = Outline(f"a = '''b'''{newline}").top
    for _ in range(300):
        table.set("a", words := "".join(chance.choices(['"', '"""', "\\", "\n", "\r", "'", "#", " ", "é"], k=6)))
        assert tomllib.loads(str(table))["a"] == Outline(str(table)).top.get("a") == words


def test_a_shot_moves_with_its_comments_and_its_links_follow(script):
    script.as_if_rendered()
    before = script.track
    script.do("move", shot=script.ids[0], after=script.ids[1])
    text = script.text
    assert text.index("Act 1") < text.index("The keeper") < text.index("# seed = 9")
    assert text.index("# seed = 9") < text.index("# The storm.\n[[shot]]   # first")
    assert takes(script.track) == takes(before)
    assert script.track.shots[1].join == "cut"
    assert (script.track.retakes[0].start, before.retakes[0].start) == (30 + 12, 12)


def test_seeded_rearrangements_keep_every_take_and_are_all_undone(tmp_path):
    shots = (f'# about {n}\n[[shot]]\nprompt = "shot {n}"\nseconds = 1.0{n}\njoin = "cut"\n' for n in range(6))
    script = Script(tmp_path, text := "\n".join(shots))
    script.as_if_rendered()
    kept = takes(script.track)
    chance = random.Random(0)
    for turn in range(12):
        shot, after = chance.choice(script.ids), chance.choice([None, *script.ids])
        script.do("delete", shot=shot) if turn % 4 == 3 else script.do("move", shot=shot, after=after)
        assert takes(script.track).items() <= kept.items()
        assert all(
            f'about {shot.prompt[-1]}\n[[shot]]\nprompt = "{shot.prompt}"' in script.text for shot in script.track.shots
        )
    assert len(script.ids) == 3
    last = script.text
    script.reopen()
    for travel, expected in (("undo", text), ("redo", last)):
        for _ in range(12):
            script.do(travel)
        assert script.text == expected


def test_a_shot_that_is_deleted_takes_its_retakes_and_a_renamed_one_its_links(script):
    for name in ("gale", "calm", "", "wind"):
        script.set(0, "name", name)
    assert script.track.shots[2].continues in ("wind", 1)
    script.do("delete", shot=script.ids[0])
    assert (script.track.retakes, script.track.shots[1].continues) == ((), None)
    assert "Act 1" in script.text


def test_a_duplicate_is_another_take_and_a_new_shot_asks_for_its_prompt(script):
    script.do("duplicate", shot=script.ids[0])
    first, copy, *others = script.track.shots
    assert (copy.name, copy.prompt, copy.join) == ("storm 2", first.prompt, "cut")
    assert [shot.seed for shot in (first, *others, copy)] == [0, 1, 2, 3]
    script.do("insert", after=None)
    assert [mistake.place for mistake in script.file.reading.mistakes] == [("shot", 1, "prompt")]
    script.set(0, "prompt", "Dawn")
    assert [shot.join for shot in script.track.shots] == ["cut"] * 5


def test_only_a_shot_that_has_a_take_is_bound_to_its_length(script):
    script.set(0, "seconds", "3")
    assert "extent" not in script.text
    script.as_if_rendered()
    for typed in ("1", "15", "150", "1.5"):
        script.set(0, "seconds", typed)
    assert str(script.track.takes[0].extent) == "12+72+12"
    script.set(1, "seconds", "1")
    assert '  seconds = 1\n  join = "cut"' in script.text


@pytest.mark.parametrize(("by", "skip"), [(6, 0.25), (-6, -0.25), (-20, -0.5)])
def test_a_moved_cut_keeps_the_frames_where_they_were(script, by, skip):
    script.as_if_rendered()
    before = script.track
    script.do("move_cut", shot=script.ids[1], by=by)
    after = script.track
    assert (after.shots[1].start, after.frames, after.shots[1].skip) == (48 + by, before.frames, skip)
    assert after.takes[0].extent == before.takes[0].extent
    assert (after.takes[1].offset == before.takes[1].offset) == (by >= -12)


def test_a_script_of_starts_stays_one_until_a_shot_moves(tmp_path):
    write_sound(tmp_path / "song.wav", tone(440, 4))
    shots = (f'[[shot]]\nstart = {n}  # bar {n}\nprompt = "shot {n}"\njoin = "cut"\n' for n in range(3))
    script = Script(tmp_path, 'audio = "song.wav"\n' + "".join(shots))
    script.do("move_cut", shot=script.ids[1], by=12)
    assert "start = 1.5  # bar 1" in script.text
    script.do("move", shot=script.ids[2], after=None)
    assert [(shot.prompt[-1], shot.frames) for shot in script.track.shots] == [("2", 48), ("0", 36), ("1", 12)]
    assert "seconds = 0.5  # bar 1" in script.text


def test_a_retake_counts_in_its_shots_time_unless_it_crosses_a_cut(script):
    script.do("add_retake", start=54, end=66, only="sound")
    script.do("add_retake", start=36, end=60)
    _, within, across = tomllib.loads(script.text)["retake"]
    assert within == {"shot": 2, "start": 0.25, "end": 0.75, "seed": 1, "only": "sound"}
    assert across == {"start": 1.5, "end": 2.5, "seed": 2}
    script.do("remove_retake", fields={"start": "1.5", "end": "2.5", "seed": "2"})
    assert len(script.track.retakes) == 2


@pytest.mark.parametrize("cast", ["", "[cast.mara]\n", '[[cast]]\nname = "mara"\n'])
def test_members_come_and_go(tmp_path, cast):
    script = Script(tmp_path, text := f'{cast}[[shot]]\nprompt = "Gulls"\n')
    script.do("add_member", name="@Zoë")
    script.do("set", table="cast", row="Zoë", key="look", value="a pilot")
    assert (script.track.cast[-1].name, script.track.cast[-1].look) == ("Zoë", "a pilot")
    for name in ("zoë", "a]\nb"):
        with pytest.raises(InputError):
            script.do("add_member", name=name)
    script.do("remove_member", name="Zoë")
    assert script.text.split() == text.split()


def test_a_change_follows_its_shot_through_a_text_editors_move(tmp_path):
    first, second = (f'[[shot]]\nprompt = "{word}"\nseconds = 1\n' for word in ("one", "two"))
    script = Script(tmp_path, first + second)
    ids = script.ids
    script.save("")  # as some editors leave it for a moment
    script.save(second.replace("1", "2") + first)
    assert script.ids == ids[::-1]
    script.do("set", table="shot", row=ids[0], key="prompt", value="uno", was="one")
    assert [shot.prompt for shot in script.track.shots] == ["two", "uno"]
    with pytest.raises(Refusal) as refused:
        script.do("set", table="shot", row=ids[1], key="seconds", value="3", was="1")
    assert (refused.value.code, refused.value.more) == ("conflict", {"theirs": "2"})


def test_a_save_from_an_older_copy_is_noticed_and_both_are_kept(script):
    script.set(2, "prompt", "Terns")
    script.save(script.text.replace("My film", "Our film"))
    assert script.file.overwritten is None
    stale = script.text
    script.set(2, "prompt", "Puffins")
    script.save(stale.replace("The keeper", "The cook"))
    assert script.file.overwritten.labels == ["change the prompt of shot 3"]
    script.do("set", table="track", key="handles", value="0.6")
    script.do("keep_both")
    assert script.text == stale.replace("keeper", "cook").replace("Terns", "Puffins").replace("0.5   #", "0.6   #")


def test_what_was_saved_over_is_offered_after_more_saves_and_a_restart(script):
    for shot, words, saved in ((2, "Terns", "Our film"), (0, "Rain", "Their film")):
        script.set(shot, "prompt", words)
        script.save(TEXT.replace("My film", saved))
    script.save(TEXT.replace("My film", "A film") + "oops")
    with pytest.raises(InputError, match="not valid TOML"):
        script.do("keep_both")
    script.save(TEXT.replace("My film", "A film"))
    script.reopen()
    for _ in range(2):
        script.do("keep_both")
    assert [shot.prompt for shot in script.track.shots] == ["Rain", "The keeper", "Terns"]
    assert (script.text.startswith("# A film"), script.file.overwritten) == (True, None)


@pytest.mark.parametrize(("answer", "prompt"), [("keep_page", "Terns"), ("keep_file", "Skuas")])
def test_one_side_is_chosen_where_both_have_changed_a_line(script, answer, prompt):
    script.set(2, "prompt", "Terns")
    script.save(TEXT.replace("My film", "Our film"))
    script.save(script.text.replace("Gulls", "Skuas"))
    assert script.file.with_both() is None
    script.do(answer)
    assert (script.track.shots[2].prompt, script.file.overwritten) == (prompt, None)


def test_a_save_that_comes_while_a_change_is_worked_out_is_not_written_over(script, monkeypatch):
    def interrupted(*arguments):
        monkeypatch.undo()
        script.path.write_text(TEXT.replace("Gulls", "Terns"))
        return script_file.rewritten(*arguments)

    monkeypatch.setattr(script_file, "rewritten", interrupted)
    with pytest.raises(Refusal) as refused:
        script.set(1, "prompt", "Fog", id="again")
    assert refused.value.code == "busy"
    script.set(1, "prompt", "Fog", id="again")
    assert script.text == TEXT.replace("Gulls", "Terns").replace("'The keeper'", '"Fog"')


@pytest.mark.parametrize("data", [(TEXT + "# café").encode("cp1252"), TEXT.encode("utf-16"), b"#" * 2**21], ids=len)
def test_undo_does_not_replace_a_file_that_the_history_cannot_hold(script, data):
    for words in ("Fog", "Rain"):
        script.save(TEXT.replace("Gulls", words))
    script.do("undo")
    script.path.write_bytes(data)
    for way in ("undo", "redo"):
        with pytest.raises(Refusal, match="until this is mended"):
            script.do(way)
    assert (script.path.read_bytes(), script.file.undo_label) == (data, None)


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_undo_brings_back_the_last_version_of_a_script_that_has_gone(script, lose):
    script.set(2, "prompt", "Terns")
    lose(script.path)
    script.do("undo")
    assert script.text == TEXT.replace("Gulls", "Terns")


def test_a_script_may_begin_as_an_empty_file(tmp_path):
    script = Script(tmp_path, "")
    script.do("insert", after=None)
    script.set(0, "prompt", "Gulls")
    assert script.track.shots[0].prompt == "Gulls"


def test_a_link_stays_a_link_and_a_read_only_script_is_left_alone(script, tmp_path):
    target = script.path.rename(tmp_path / "target.toml")
    script.path.symlink_to(target)
    script.set(2, "prompt", "Terns")
    target.chmod(0o444)
    for change in (lambda: script.set(2, "prompt", "Fog"), lambda: script.do("undo")):
        with pytest.raises(Refusal, match="read-only"):
            change()
    assert (script.path.is_symlink(), target.read_text()) == (True, TEXT.replace("Gulls", "Terns"))


def test_a_take_is_out_of_date_only_once_what_it_was_made_from_has_changed(script, tmp_path):
    def outdated_by(change):
        before = dict(zip(script.ids, script.file.reading.take_marks, strict=True))
        change()
        script.file.refresh()
        after = dict(zip(script.ids, script.file.reading.take_marks, strict=True))
        return [index for index, id in enumerate(before) if before[id] != after[id]]

    script.as_if_rendered()
    picture = write_image(tmp_path / "a.png", flat((9, 9, 9)))
    assert outdated_by(lambda: script.do("move", shot=script.ids[1], after=None)) == []
    assert outdated_by(lambda: script.do("choose_take", shot=script.ids[1], seed="7")) == [2]  # It carries on.
    assert outdated_by(lambda: script.set(0, "image", "a.png")) == [0]
    assert outdated_by(lambda: write_image(picture, flat((99, 9, 9), (32, 32)))) == [0]
    assert outdated_by(lambda: script.do("set", table="track", key="style", value="noir")) == [0, 1, 2]


def test_a_film_is_out_of_date_once_a_members_lora_is_another(tmp_path):
    (lora := tmp_path / "mara.safetensors").write_text("weights")
    script = Script(tmp_path, TEXT + 'lora = "./mara.safetensors"\n')
    before = script.file.reading.mark
    lora.write_text("other weights")
    assert script.file.refresh()
    assert script.file.reading.mark != before
    assert script.file.reading.media_keys == {}


def test_a_change_that_is_sent_twice_is_made_once_even_after_a_restart(script):
    for _ in range(2):
        script.do("duplicate", id="same", shot=script.ids[0])
        script.reopen()
    assert len(script.ids) == 4


@pytest.mark.parametrize(
    ("text", "words"), [(TEXT + "oops", "not valid TOML"), ('shot = [{prompt = "a"}]', r"under \[\[shot\]\]")]
)
def test_a_script_that_cannot_be_edited_is_left_alone(script, text, words):
    script.save(text)
    with pytest.raises(Refusal, match=words):
        script.set(0, "prompt", "Fog")
    assert script.text == text
    script.do("undo")
    assert script.text == TEXT
