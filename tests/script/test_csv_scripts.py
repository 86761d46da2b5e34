"""A table of shots as a spreadsheet saves it is a script."""

import pytest

import ltxchain
from ltxchain import InputError, LtxchainWarning, Track

SHOTS = [{"name": "a", "prompt": 'Gulls, "close"\ncafé', "seconds": 1.5}, {"prompt": "b", "seconds": 2, "join": "cut"}]
COMMAS = 'Name,Prompt,Seconds,Join\r\na,"Gulls, ""close""\ncafé",1.5,\r\n,,,\r\n,b,2,Cut\r\n'
SEMICOLONS = 'name;prompt;seconds;join;;\na;"Gulls, ""close""\ncafé";1,5;;;\n;b;0:02;cut;;\n;;;;;\n'
UNDER_NOTES = [f"Title,The Keeper,,\r\n,,,\r\n{COMMAS}", f"Shots, in order\n{SEMICOLONS}"]


@pytest.mark.parametrize("text", [COMMAS, f"\ufeff{COMMAS}", SEMICOLONS, f"sep=;\n{SEMICOLONS}", *UNDER_NOTES])
def test_it_reads_as_the_same_shots_and_can_be_pinned(tmp_path, text):
    script = tmp_path / "shots.CSV"
    script.write_bytes(text.encode())
    assert Track.read(script) == Track(shots=SHOTS)
    assert ltxchain.pin(script) == {1: 0, 2: 1} and ltxchain.pin(script) == {}
    assert Track.read(script) == Track(shots=SHOTS) and script.read_bytes()[:3] == text.encode()[:3]


def test_a_column_of_remarks_is_ignored_aloud(tmp_path):
    (tmp_path / "a.csv").write_text("prompt,who approved\na ball,nobody\n")
    with pytest.warns(LtxchainWarning, match="Ignored a column of the shots: `who approved`"):
        assert Track.read(tmp_path / "a.csv").shots[0].prompt == "a ball"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"prompt,secnods\na,1\n", "`secnods` is unknown; did you mean `seconds`"),
        (b"prompt,fps\na,25\n", "only a TOML script can hold it"),
        (b"prompt,seconds\na ball, rolling,1\n", "row 2 has more cells than the header"),
        (b"My film\nprompt,seconds\na ball, rolling,1\n", "row 3 has more cells than the header"),
        (b'prompt,seconds\n"a ball,1\nb,2\n', "check the quotes"),
        (COMMAS.encode("cp1252"), "save it as CSV UTF-8"),
        (COMMAS.encode("utf-16"), "save it as CSV UTF-8"),
        (b"prompt,seconds\n", "there is no shot"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Track.read(tmp_path / "a.csv")
