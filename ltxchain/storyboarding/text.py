"""A plan as the text of a commented TOML script."""

import os
from fractions import Fraction
from pathlib import Path

from ltxchain.script.writing import toml_line
from ltxchain.storyboarding.cuts import CutList, chunks, full_frames

_DEMO_PROMPTS = (
    "a red ball on a black background",
    "a green ball on a white background",
    "a blue ball on a black background",
    "a yellow ball on a black background",
)


def script_text(script: Path, song: Path | None, plan: CutList, prompt: str | None, fps: Fraction) -> str:
    lines = [*(f"# {remark}\n" for remark in _preface(script, plan, prompt)), "\n"]
    if song:
        lines.append(toml_line("audio", _from_script(song, script), "It drives the picture, and is the film's sound."))
    else:
        lines.append("# " + toml_line("audio", "song.flac", "A soundtrack drives the picture."))
    lines.append("# " + toml_line("size", "960x544", "The default is the model's own."))
    lines.append("# " + toml_line("handles", 0.5, "Generates this much beyond each cut, to move it or dissolve later."))
    lines.append(toml_line("fps", int(fps) if fps.denominator == 1 else str(fps)))
    lines.append(toml_line("seed", 0, "Another seed here gives another film."))
    ends = [cut.frame for cut in plan.cuts[1:]] + [plan.frames]
    for number, (cut, end) in enumerate(zip(plan.cuts, ends, strict=True)):
        lines += ["\n[[shot]]\n", toml_line("name", cut.name)]
        if song is None:
            lines.append(toml_line("frames", end - cut.frame, _cost(end - cut.frame, fps)))
        else:
            # A millisecond is under half a frame at any rate, so this time names its frame exactly.
            lines.append(toml_line("start", round(float(cut.frame / fps), 3), _cost(end - cut.frame, fps)))
        if number:
            lines.append(toml_line("join", "cut"))
        scene = prompt or _DEMO_PROMPTS[number % len(_DEMO_PROMPTS)]
        words = f'{scene.rstrip(".")}. The words heard are: "{cut.words}"' if cut.words else scene
        lines += [toml_line("prompt", words), toml_line("seed", number)]
    return "".join(lines)


def _preface(script: Path, plan: CutList, prompt: str | None) -> list[str]:
    # Only a plain name goes into a command that may be pasted into a shell.
    is_plain = all(letter.isalnum() or letter in "._-" for letter in script.name) and script.name[0] != "-"
    name = script.stem if is_plain else "SCRIPT"
    return [
        *plan.rule.split("\n"),
        *([] if prompt else ["The prompts are for the demo model. Write what is seen and heard in each shot."]),
        f"Try it with: ltxchain render {name}{script.suffix} -o {name}.mp4 --model demo",
        "Another seed on a shot gives another take of that shot alone.",
        'Without join = "cut", a shot carries on from the one before.',
    ]


def _cost(frames: int, fps: Fraction) -> str:
    count = chunks(frames)
    room = float((full_frames(count) - frames) / fps)
    cost = f"Lasts {float(frames / fps):.2f} s: {count} {'chunk' if count == 1 else 'chunks'}"
    return f"{cost}, with {room:.2f} s to spare." if room else f"{cost}, full."


def _from_script(song: Path, script: Path) -> str:
    """Relative where the song lies under the script's folder, so that the two can move together."""
    folder = script.parent.resolve()
    song = song.parent.resolve() / song.name
    text = song.relative_to(folder).as_posix() if song.is_relative_to(folder) else os.fspath(song)
    return f"./{text}" if text.startswith("~") else text  # A name that starts with ~ would be a home folder.
