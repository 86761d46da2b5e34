"""Every key of a script, declared once. The script reader, the flags and their help follow from this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, Literal

from ltxchain.options import IN_SCRIPTS, OPTIONS, read_names
from ltxchain.script import values

FileKind = Literal["image", "footage", "sound", "voice", "font", "subtitles", "lora"]

DEFAULT_FPS = Fraction(24)
DEFAULT_SECONDS = Fraction(5)
DEFAULT_TRANSITION = Fraction(1, 2)


@dataclass(frozen=True)
class Key:
    name: str
    read: Callable[[object], Any]  # raises an `InputError` whose message follows the key's name
    metavar: str
    help: str
    default: object = None
    shown_default: str | None = None  # in words, where the default depends on something else
    file: FileKind | None = None  # what it must open as, if it is a path
    is_list: bool = False  # whether it may name several files
    table: str = "track"

    @property
    def description(self) -> str:
        default = self.shown_default or self.default
        if isinstance(default, float):
            default = f"{default:g}"
        return self.help if default is None else f"{self.help}  [default: {default}]"


def _file(name: str, kind: FileKind, help: str) -> Key:
    return Key(name, values.file_name, "FILE", help, file=kind)


def _lora(name: str, help: str, option: str, is_list: bool = False) -> Key:
    return Key(name, partial(read_names, option), "FILE[:STRENGTH]", help, file="lora", is_list=is_list)


def _scale(name: str, least: int, most: int, help: str) -> Key:
    return Key(name, values.between(least, most), "X", help, shown_default="the recipe's")


_DECLARED = {
    "track": (
        Key("model", partial(read_names, "model"), "NAME", OPTIONS["model"].help),
        _lora("lora", "LoRAs for the whole film.", "lora", is_list=True),
        *(_lora(name, OPTIONS[name].help, name) for name in IN_SCRIPTS if name.endswith("_lora")),
        Key("size", values.size, "WxH", "Width and height, both even.", shown_default="the model's, or 768x512"),
        Key("fps", values.fps, "RATE", "Such as 24, 29.97 or 30000/1001.", DEFAULT_FPS),
        Key("seed", values.seed, "N", "Another seed gives another film.", 0),
        _file("audio", "sound", "A soundtrack, which drives the picture."),
        _file("mix", "sound", "Sound to deliver in place of all other. It does not change the picture."),
        Key("window", values.window, "N", "Frames generated together in one chunk, 8k+1.", 121),
        Key("overlap", values.overlap, "N", "Frames carried to the next chunk, 8k+1.", 25),
        Key("stages", values.stages, "1|2", "2 starts at half size; 1 is at full size throughout.", 2),
        Key("drift", values.between(0, 1), "0..1", "How far to pull each chunk to the look of its shot's first.", 0.0),
        Key("steps", values.steps, "N", "Steps of guided sampling.", shown_default="the recipe's"),
        _scale("guidance", 1, 100, "How closely guided sampling makes the picture follow the prompt."),
        Key("negative_prompt", values.text, "TEXT", "What guided sampling steers away from.", None, "the recipe's"),
        _scale("identity_guidance", 0, 100, "How closely speech follows a member's voice. 0 saves a pass."),
        Key("style", values.text, "TEXT", "Words that join every prompt."),
        Key("handles", values.handles, "S", "Seconds generated beyond each cut.", shown_default="0"),
        Key("fade_in", values.time, "S", "Seconds in which the film rises from black and silence."),
        Key("fade_out", values.time, "S", "Seconds in which it sinks to them."),
        _file("subtitles", "subtitles", "An LRC, SRT or VTT file, which becomes a track of the output."),
        _file("font", "font", "For titles."),
    ),
    "shot": (
        Key("prompt", values.prompt, "TEXT", "What is seen and heard."),
        Key("title", values.title, "TEXT", "Words to show on black, in place of a prompt."),
        _file("still", "image", "A picture to show, in place of a prompt."),
        _file("footage", "footage", "A video to show, in place of a prompt."),
        Key("name", values.name, "TEXT", "A label for flags, files and messages. It never changes the picture."),
        Key("seed", values.seed, "N", "Which take of this shot.", shown_default="its position, from 0"),
        Key("seconds", values.length, "S", "Length, as 12.5 or 1:30.", None, f"{DEFAULT_SECONDS}, or the soundtrack's"),
        Key("frames", values.frames, "N", "Length in frames, in place of seconds."),
        Key("start", values.time, "S", "When it starts, in place of the length of the shot before."),
        Key("skip", values.skip, "S", "How much to leave out at the start of its take or its footage."),
        Key("pause", values.time, "S", "How long it goes on after its own audio."),
        Key("extent", values.extent, "N+N+N", "The frames that its take was made with. `pin` writes it."),
        Key("join", values.join, "continue|cut|dissolve|fade", "How it follows the shot before.", "continue"),
        Key("transition", values.transition, "S", "The length of its dissolve or fade.", shown_default="0.5"),
        Key("continues", values.shot, "NAME|N", "An earlier shot, whose scene goes on where it left off."),
        _file("image", "image", "The first frame."),
        _file("video", "footage", "Footage to continue."),
        _file("audio", "sound", "The shot's own sound, which drives its picture and sets its length."),
        Key("negative_prompt", values.text, "TEXT", "What this shot steers away from.", shown_default="the track's"),
        _file("reference", "footage", "A depth, pose or edge video that drives the picture, through an IC-LoRA."),
        Key("reference_strength", values.strength, "0..1", "How closely the reference is followed.", 1.0),
        Key("window", values.window, "N", "Frames generated together in this shot.", shown_default="the track's"),
        _file("sheet", "image", "A ready reference sheet, in place of its members' images."),
        Key("speaker", values.speaker, "NAME|none", "Whose voice is heard.", shown_default="the first that has one"),
    ),
    "keyframe": (
        Key("shot", values.shot, "NAME|N", "The shot from whose start `at` counts."),
        Key("at", values.time_or_end, "S|end", "Its time, or 'end' for the last frame."),
        _file("image", "image", "What the picture should be then."),
        Key("strength", values.strength, "0..1", "A lower value leaves the model more freedom.", 1.0),
    ),
    "retake": (
        Key("shot", values.shot, "NAME|N", "The shot from whose start the times count."),
        Key("start", values.time, "S", "Where the range to generate again starts."),
        Key("end", values.time_or_end, "S|end", "Where that range ends."),
        Key("seed", values.seed, "N", "The seed for this range.", shown_default="the track's"),
        Key("prompt", values.prompt, "TEXT", "Another prompt for this range.", shown_default="the shot's"),
        Key("only", values.modality, "sound|picture", "What to generate again. The other is kept.", None, "both"),
    ),
    "cast": (
        Key("name", values.member, "NAME", "What prompts call it, after an @."),
        Key("look", values.text, "TEXT", "The words that stand for it in a prompt.", shown_default="its name"),
        replace(_file("images", "image", "Pictures of it, for the reference sheet."), is_list=True),
        _file("voice", "voice", "About 5 s of its speech."),
        _lora("lora", "A LoRA for the shots that name it.", "ic_lora"),
    ),
    "scales": (
        _scale("audio_guidance", 1, 100, "How closely the sound follows the prompt."),
        _scale("stg", 0, 100, "How far the picture steers away from a pass that skips some self-attention."),
        _scale("audio_stg", 0, 100, "The same, for the sound."),
        _scale("modality", 1, 100, "How far the picture steers away from a pass that cannot hear the sound."),
        _scale("audio_modality", 1, 100, "How far the sound steers away from a pass that cannot see the picture."),
        _scale("rescale", 0, 1, "How much of the picture's unguided contrast is restored."),
        _scale("audio_rescale", 0, 1, "The same, for the sound."),
        Key("stg_blocks", values.blocks, "N,N", "The blocks that stg skips, from 0.", shown_default="the recipe's"),
    ),
}
TABLES = {table: {key.name: replace(key, table=table) for key in keys} for table, keys in _DECLARED.items()}
LISTS = ("shot", "keyframe", "retake")  # the tables that a script has any number of

# A lone shot has no neighbour to join or be told from, and its model and LoRAs are arguments of `load`.
_LONE_SHOT = "prompt", "seconds", "frames", "image", "video", "reference", "reference_strength"
ONE_SHOT = {name: TABLES["shot"][name] for name in _LONE_SHOT} | {
    name: key for name, key in TABLES["track"].items() if name not in ("handles", "font", *IN_SCRIPTS)
}
