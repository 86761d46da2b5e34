from pathlib import Path

import pytest

from ltxchain import Track
from ltxchain.chain.prompt_forms import as_read, spoken_words
from ltxchain.script.parts import Member
from ltxchain.track.casting import Casting, shot_casting
from tests.support.casts import write_voice

MARA = Member("mara", 'a woman in a shirt marked "CREW".', (Path("mara.png"),), Path("mara.wav"))
TOWER = Member("tower", "a lighthouse", (Path("tower.png"),))
BOTH = Casting(members=(MARA, TOWER), pictured=(MARA, TOWER), speaker=MARA)


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("Mara's dog barks. She says: 'Nobody's coming.' Then: 'Go!'", "Nobody's coming. Go!"),
        ("She says \"it's 'late'\" twice", "it's 'late'"),
        ("She says \u2018I don\u2019t know\u2019 and \u201cwhy\u201d", "I don\u2019t know why"),
        (
            "Sie sagt \u201eHallo\u201c, il dit \u00ab salut \u00bb, \u300c\u3084\u3042\u300d",
            "Hallo salut \u3084\u3042",
        ),
        ("The keepers' dog's bowl, 6' wide", ""),
        ("J.R.'s dog takes the boys' ball. 'It's the boys' ball.'", "It's the boys' ball."),
        ("She says 'hi' and 'I'm goin' home!'", "hi I'm goin' home!"),
        ('With a 6" knife and a 12" ruler, she says "Go"', "Go"),
    ],
)
def test_speech_is_what_is_in_quotation_marks(prompt, words):
    assert spoken_words(prompt) == words


def test_the_sheets_form_goes_around_the_voices_and_a_look_is_not_spoken():
    prompt = f"{MARA.look} says 'Hello.'"
    assert as_read(prompt, BOTH, None) == (
        'Reference sheet: a woman in a shirt marked "CREW"; a lighthouse. '
        f"Generated video: [VISUAL]: {prompt} [SPEECH]: Hello."
    )


@pytest.mark.parametrize(
    ("prompt", "read"),
    [
        ("[VISUAL]: @mara waves [SPEECH]: Hello", "[VISUAL]: a woman waves. 35 mm [SPEECH]: Hello"),
        ("[SPEECH]: 'Hello.'", "35 mm [SPEECH]: 'Hello.'"),
        ("@mara: 'Hi.' [SOUNDS]: a 'pop'", "[VISUAL]: a woman: 'Hi.' 35 mm [SPEECH]: Hi. [SOUNDS]: a 'pop'"),
        (
            "Reference sheet: a 'boat'. Generated video: she says 'Hi.'",
            "Reference sheet: a 'boat'. Generated video: [VISUAL]: she says 'Hi.' 35 mm [SPEECH]: Hi.",
        ),
    ],
)
def test_the_writers_own_parts_are_kept_the_rest_are_built_and_the_style_is_never_spoken(prompt, read, tmp_path):
    cast = {"mara": {"look": "a woman", "voice": write_voice(tmp_path / "mara.wav", 300)}}
    track = Track(shots=[{"prompt": prompt, "speaker": "mara"}], cast=cast, style="35 mm")
    assert as_read(*shot_casting(track, 0), track.style) == read


def test_a_prompt_with_no_sheet_and_no_speaker_is_read_as_it_is():
    assert as_read("She says 'Hello.'", Casting(members=(MARA,)), None) == "She says 'Hello.'"
