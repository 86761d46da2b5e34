"""R's calls that read, write and pin scripts. None of them needs a model."""

import posixpath
import re
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.media.objects import is_object_file
from ltxchain.options import IN_SCRIPTS
from ltxchain.pipeline.recorded import record_to_pin
from ltxchain.rcalls import to_r
from ltxchain.rcalls.site import Site
from ltxchain.rcalls.to_r import RValue
from ltxchain.rcalls.tracks import TrackReader, split
from ltxchain.request import Request
from ltxchain.script.fields import Fields, with_paths
from ltxchain.script.writing import script_bytes, script_text, toml_line
from ltxchain.track.pinning import pinned_text, pins_for

_AUDIO = re.compile(r'^audio = "(?:[^"\\]|\\.)*"', re.MULTILINE)


def read_track(site: Site, script: object = None) -> RValue:
    return track_record(site.script_of(TrackReader(site, "script").script(script, {})))


def track_record(fields: Fields) -> RValue:
    """The cast is a data frame, as the shots are."""
    cast = [{"name": name, **member} for name, member in fields.get("cast", {}).items()]
    return to_r.record(fields | {"cast": cast} if cast else fields)


def write_track(site: Site, script: str, track: object = None, **given: Any) -> PurePosixPath:
    options, _, settings = split(given)
    for name in options.keys() - set(IN_SCRIPTS):
        raise InputError(f"{name} is the pipeline's, and a script does not hold it; leave it out", name)
    path = PurePosixPath(script)
    if path.suffix.lower() not in (".toml", ".json"):
        raise InputError(f"script {quote(path)} must end in .toml or .json", "script")

    def from_script(media: Path) -> str:
        if not is_object_file(media):
            return _relative(media.as_posix(), path.parent)
        site.write(str(path.with_name(media.name)), site.file(media.as_posix()).read_bytes())
        return media.name

    fields = site.script_of(TrackReader(site, "track").track(track, settings | options))
    site.write(script, script_bytes(Path(script), script_text(with_paths(fields, from_script), path.suffix)))
    return path


def pin_seeds(site: Site, track: object = None, **given: Any) -> RValue:
    """Gives the keys that each shot needs, and the seed of the whole film that they are from."""
    _, where, settings = split(given, ["output", "work"])
    reader = TrackReader(site, "track")
    checked = reader.track(track, settings)
    record = record_to_pin(site.located(Request.of(checked, **where)))
    pins = pins_for(checked, record)
    if isinstance(track, str) and pins:
        text = pinned_text(checked, reader.source, pins, lambda fields: reader.script_track(track, fields, settings))
        site.write(track, script_bytes(Path(track), text))
    sheet = reader.sheets.get("shot")
    rows = [{"shot": shot + 1, **keys} | ({"row": sheet.numbers[shot]} if sheet else {}) for shot, keys in pins.items()]
    film_seed = record and record.get("seed")
    if isinstance(track, str) and film_seed not in (None, checked.seed):
        warn(
            f"The film's seed was {film_seed}, and the script's is {checked.seed}, which gives another film. "
            f"Write seed = {film_seed} at its top, or give that with each render."
        )
    return to_r.record({"pins": to_r.data_frame(rows, ("shot", "seed", "extent")), "film_seed": film_seed})


def storyboard(site: Site, output: str, audio: object = None, lyrics: object = None, **hints: Any) -> PurePosixPath:
    from ltxchain.storyboarding import draft

    path = PurePosixPath(output)
    if path.suffix.lower() != ".toml":
        raise InputError(f"output {quote(path)} must end in .toml, which can hold comments", "output")
    if audio is not None and (not isinstance(audio, str) or is_object_file(Path(audio))):
        raise InputError("audio must be the path of a file, since the script names it", "audio")
    song = None if audio is None else site.opened(audio, "audio")
    words = None if lyrics is None else site.opened(lyrics, "lyrics")
    with TemporaryDirectory(prefix="ltxchain-") as folder:
        text = draft.storyboard(song, Path(folder, path.name), lyrics=words, **hints).read_text("utf-8")
    if audio is not None:  # The script is for R's folder, where the song has R's name.
        line = toml_line("audio", _relative(audio, path.parent)).rstrip()
        text = _AUDIO.sub(lambda _: line, text, 1)
    site.write(output, script_bytes(Path(output), text))
    return path


def _relative(name: str, folder: PurePosixPath) -> str:
    """By the names alone, since they may be another machine's. R gives the folder without links."""
    if PurePosixPath(name).parts[:2] != folder.parts[:2]:  # Another drive, or nothing in common but the root.
        return name
    relative = posixpath.relpath(f"/{name}", f"/{folder}")
    return f"./{relative}" if relative.startswith("~") else relative  # It would be read as a home folder.
