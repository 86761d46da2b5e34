from pathlib import Path

import pytest

from ltxchain.chain.prompt_forms import as_read, spoken_words
from ltxchain.script.parts import Member
from ltxchain.track.casting import Casting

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


def test_a_form_that_the_writer_gave_is_kept():
    own = "Reference sheet: a boat. Generated video: she says 'Hello.'"
    assert as_read(own, BOTH, None) == own
    assert as_read("[SPEECH]: 'Hello.'", Casting(speaker=MARA), None) == "[SPEECH]: 'Hello.'"


def test_a_prompt_with_no_sheet_and_no_speaker_is_read_as_it_is():
    assert as_read("She says 'Hello.'", Casting(members=(MARA,)), None) == "She says 'Hello.'"
