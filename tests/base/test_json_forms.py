"""Errors and events cross to another process and lose nothing."""

import json
from pathlib import Path

import pytest

from ltxchain import InputError, LtxchainError, NotEnoughMemoryError, Track
from ltxchain.base.events import Failed, Notice, Preview, Started, Step
from ltxchain.base.files import FileHeldError
from ltxchain.base.json_forms import error_from_dict, error_to_dict, event_from_dict, event_to_dict
from ltxchain.base.remedies import TRUE_OR_FALSE, Command, Install, Message, Setting

ADVICE = Message("Use ", Setting("precision", "nf4"), Command("pin", "a b.toml", "w"), Install("r"), TRUE_OR_FALSE)


def sent(data):
    return json.loads(json.dumps(data))


def test_the_mistakes_of_a_track_keep_their_places_and_suggestions():
    with pytest.raises(InputError) as caught:
        Track(shots=[{"prompt": "a", "secnds": 1}, {"prompt": "b", "seconds": -1}])
    again = error_from_dict(sent(error_to_dict(caught.value)))
    assert len(again.mistakes) == 2
    for theirs, ours in zip([again, *again.mistakes], [caught.value, *caught.value.mistakes], strict=True):
        assert (type(theirs), str(theirs)) == (InputError, str(ours))
        assert vars(theirs) | {"mistakes": ()} == vars(ours) | {"mistakes": ()}


@pytest.mark.parametrize(("raised", "heard"), [(NotEnoughMemoryError,) * 2, (FileHeldError, LtxchainError)])
def test_an_error_keeps_its_public_class_and_its_remedies(raised, heard):
    again = error_from_dict(sent(error_to_dict(raised(ADVICE))))
    assert (type(again), str(again).parts) == (heard, ADVICE.parts)


def test_events_go_to_json_and_back():
    events = [Started(Path("a.mp4"), 1, 2, "s"), Step("A", "b", 1.5, 3, 2), Preview(Path("p.mp4"), 1, None, 0, 9)]
    assert [event_from_dict(sent(event_to_dict(event))) for event in events] == events
    notice = event_from_dict(sent(event_to_dict(Notice(ADVICE, must_be_seen=True))))
    assert (notice.text.parts, notice.must_be_seen) == (ADVICE.parts, True)
    assert str(event_from_dict(sent(event_to_dict(Failed(Path("a"), InputError("no"))))).error) == "no"


@pytest.mark.parametrize("data", [None, [], {}, {"message": 3}, {"parts": [{"kind": "setting", "name": 3}]}])
def test_other_data_is_refused(data):
    for read in (error_from_dict, event_from_dict):
        with pytest.raises(ValueError, match=" is not "):
            read(data)
