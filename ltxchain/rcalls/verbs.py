"""What R can ask. Each verb takes a site, and then the arguments of the R function of the same name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.options import Options
from ltxchain.rcalls import reading, scripts, to_r
from ltxchain.rcalls.from_r import several
from ltxchain.rcalls.results import notes_of_embeds
from ltxchain.rcalls.site import Order, Site
from ltxchain.rcalls.sweeps import Sweep
from ltxchain.rcalls.to_r import RValue
from ltxchain.rcalls.tracks import TrackReader, split, unknown_argument
from ltxchain.rcalls.wording import in_r
from ltxchain.request import Request
from ltxchain.script.fields import Fields
from ltxchain.script.sheets import Frame

_EVERY_RENDER = "draft", "upscale", "work", "keep_work", "tags", "temporary"


def load_pipeline(site: Site, **options: object) -> str:
    for name in options.keys() - Options.names():
        raise unknown_argument(name, {}, Options.names())
    return site.load()


def encode_prompt(site: Site, prompt: object = None) -> Fields:
    return site.encode(TrackReader(site, "prompt").one_shot(prompt, {}).shots[0].prompt)


def txt2vid(site: Site, output: object, prompt: object = None, connector_embeds: Any = None, **given: Any) -> Fields:
    options, own, settings = split(given, [*_EVERY_RENDER, "preview"])
    reader = TrackReader(site, "prompt")
    if isinstance(prompt, list):
        raise InputError("prompt must be text, and one string; give several shots as a data frame", "prompt")
    if connector_embeds is not None:
        if prompt is not None:
            raise InputError("prompt and connector_embeds are both given; give one of them", "connector_embeds")
        prompt = notes_of_embeds(site.opened(connector_embeds, "connector_embeds"))["prompt"]
    track = reader.track(prompt, settings) if isinstance(prompt, Frame) else reader.one_shot(prompt, settings)
    return site.render([Order(Request.of(track, output, **{"keep_work": False} | own), options)], connector_embeds)


def render_track(site: Site, output: object, track: object = None, **given: Any) -> Fields:
    options, own, settings = split(given, [*_EVERY_RENDER, "preview", "shots", "clips", "prune"])
    checked = TrackReader(site, "track").track(track, settings)
    return site.render([Order(Request.of(checked, output, **own), options)])


def render_tracks(site: Site, tracks: object = None, **given: Any) -> Fields:
    """`tracks` has, for each of its rows, which of the `videos` it is. Rows that are the same video share one."""
    files, folder, spare, drawn = (given.pop(name, None) for name in ("outputs", "outputs_in", "spare", "drawn_seed"))
    options, own, settings = split(given, _EVERY_RENDER)
    sweep = Sweep(site, settings, own, options)
    entries = sweep.entries(tracks, drawn)
    paths = sweep.outputs(entries, files, folder, several(spare))
    orders = {
        path: replace(entry.order, request=replace(entry.order.request, output=path))
        for path, entry in zip(paths, entries, strict=True)
    }
    places = {path: place for place, path in enumerate(orders, 1)}
    rows = [
        {"number": entry.number, "video": places[path], "path": path, "seed": entry.order.request.track.seed}
        | {"prompts": [shot.caption for shot in entry.order.request.track.shots]}
        for path, entry in zip(paths, entries, strict=True)
    ]
    try:
        return {"tracks": rows} | site.render(list(orders.values()))
    except InputError as error:
        error.argument = "outputs" if error.argument == "output" else error.argument
        raise


def render_takes(site: Site, output: Any = None, track: object = None, shot: object = None, **given: Any) -> Fields:
    options, own, settings = split(given, ["work", "draft", "tags", "n", "format"])
    arguments = {name: own.pop(name) for name in ("n", "format") if name in own}
    request = Request.of(TrackReader(site, "track").track(track, settings), **own)
    if not isinstance(output, str):
        raise InputError("output must be the path of a folder for the takes", "output")
    return site.takes(Order(request, options), output, shot=shot, **arguments)


def plan_track(site: Site, track: object = None, **given: Any) -> RValue:
    options, own, settings = split(given, ["draft", "upscale", "output", "work", "shots"])
    reader = TrackReader(site, "track")
    if track is None:
        checked = reader.one_shot(settings.pop("prompt", "any prompt"), settings)
    else:
        checked = reader.track(track, settings)
    plan = site.price(Order(Request.of(checked, **own), options))
    worded: Fields = {name: list(map(in_r, getattr(plan, name))) for name in ("notices", "savings")}
    return to_r.data_frame([plan.to_dict() | worded | {"problem": plan.problem and in_r(plan.problem)}])


def cast_sheet(site: Site, track: object = None, shot: object = None, file: str | None = None, **given: Any) -> RValue:
    options, _, settings = split(given)
    request = Request(TrackReader(site, "track").track(track, settings))
    if file is not None and site.is_input(file, request.track):
        raise InputError("file is one of the track's own, which would be lost; name another", "file")
    return reading.picture(site, site.cast_sheet(Order(request, options), shot), file)


_ABOUT_MODELS = load_pipeline, encode_prompt, txt2vid, render_track, render_tracks, render_takes, plan_track, cast_sheet
_ABOUT_VIDEOS = reading.read_frames, reading.read_audio, reading.contact_sheet, reading.video_info
_ABOUT_SCRIPTS = scripts.read_track, scripts.write_track, scripts.pin_seeds, scripts.storyboard

VERBS: dict[str, Callable[..., object]] = {
    verb.__name__: verb for verb in (*_ABOUT_MODELS, *_ABOUT_VIDEOS, *_ABOUT_SCRIPTS)
}
