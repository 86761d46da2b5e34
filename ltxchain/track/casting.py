"""Who is in a shot, and the words that the model is given for it."""

import re
from dataclasses import dataclass
from pathlib import Path

from ltxchain.script.cast import Cast
from ltxchain.script.parts import Member, Retake, Shot
from ltxchain.track.track import Track

_CLOSED = re.compile("[.!?,;:\u2026\u3002\uff01\uff1f][\"')\u2019\u201d\u00bb\u300d]*$")
_SOUND_TAG = re.compile(r"\[(SPEECH|SOUNDS)\]", re.IGNORECASE)


@dataclass(frozen=True)
class Casting:
    """What plays no part in a shot has been left out."""

    members: tuple[Member, ...] = ()  # that its prompt names, in order
    pictured: tuple[Member, ...] = ()  # those whose images are laid out as its sheet
    sheet: Path | None = None  # a ready one, in place of those
    speaker: Member | None = None  # whose voice it has


class Caster:
    def __init__(self, track: Track) -> None:
        self._track = track
        self._cast = Cast(track.cast)

    def wanted(self, shot: Shot, prompt: str | None = None) -> Casting:
        """What the script asks for, whether or not it can play a part."""
        members = self._cast.named_in(self._styled(prompt or shot.prompt))
        pictured = () if shot.sheet else tuple(member for member in members if member.images)
        speakers = [self._cast.get(shot.speaker)] if shot.speaker else members
        return Casting(members, pictured, shot.sheet, next((one for one in speakers if one and one.voice), None))

    def cast(self, shot: Shot, retake: Retake | None = None) -> tuple[str, Casting]:
        """The prompt, with the style and the looks written into it, and who is in it."""
        prompt = (retake and retake.prompt) or shot.prompt
        only = retake and retake.only
        wanted = self.wanted(shot, prompt)
        has_sheet = not shot.reference and only != "sound"
        has_voice = not shot.audio and not self._track.audio and only != "picture"
        return self._cast.written_out(self._styled(prompt)), Casting(
            wanted.members,
            wanted.pictured if has_sheet else (),
            wanted.sheet if has_sheet else None,
            wanted.speaker if has_voice else None,
        )

    def _styled(self, prompt: str) -> str:
        if not self._track.style or not prompt:
            return prompt
        # After one of these tags, the style would be spoken, or taken for a sound.
        end = tag.start() if (tag := _SOUND_TAG.search(prompt)) else len(prompt)
        seen, heard = prompt[:end].rstrip(), prompt[end:]
        if seen and not _CLOSED.search(seen[-8:]):
            seen += "."
        return " ".join(filter(None, [seen, self._track.style, heard]))


def shot_casting(track: Track, index: int) -> tuple[str, Casting]:
    return Caster(track).cast(track.shots[index])
