"""From a job's finished latents to its files. Only the pieces that the work folder lacks are decoded."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from importlib import metadata
from itertools import groupby
from pathlib import Path

from ltxchain.base.errors import warn
from ltxchain.base.quoting import quote
from ltxchain.chain.pieces import Piece
from ltxchain.chain.workload import WindowId, Workload
from ltxchain.media.formats import format_of
from ltxchain.media.timecode import timecode
from ltxchain.media.timed_text import Cue
from ltxchain.options import OPTIONS
from ltxchain.output.decoding import Decoders
from ltxchain.output.health import Chunk, Health
from ltxchain.output.otio import first_timecode
from ltxchain.output.publishing import publish
from ltxchain.output.reel import Reel
from ltxchain.output.result import RetakeRow, ShotRow, Video
from ltxchain.output.subtitles import cues_of
from ltxchain.output.tagging import Tagger
from ltxchain.output.tags import Info, LoraRow, base_name, with_base_names
from ltxchain.pipeline.rendering import Rendering
from ltxchain.request import JOB_OPTIONS
from ltxchain.track.edit_list import edits
from ltxchain.track.track import Track, media_of
from ltxchain.work.ledger import Ledger


def write_video(film: Rendering, rendered: set[tuple[WindowId, int]]) -> Video:
    """`rendered` has the stages of windows that any process has denoised."""
    job = film.job
    request = job.request
    workload = job.workload
    track = workload.track
    pieces = workload.pieces
    shots = list(dict.fromkeys(piece.shot for piece in pieces))
    stage = workload.stages[-1]
    with film.log.phase("decode"):
        survey = job.survey()  # Other processes may have rendered some of it.
        if survey.lacking(workload):
            raise job.store.lost()
        timeline = partial(job.chain.timeline, stage=stage, stored=survey.stored)
        with closing(job.reel(stage, workload.reach, job.output.suffix, timeline)) as reel:
            make_pieces(film, reel, workload.all_pieces, "Decoding", sound=request.clips is not None)
            health = Health(track)
            for piece in pieces:
                if piece.is_plain and piece.layers[0].run is not None:
                    health.add(piece.frames.start, reel.pictures.figures(piece))
            chunks = health.report(_chunks(workload, rendered))

            tagger = Tagger(_made(film), workload, request.tags)
            cues = _cues(track, shots, job.output)
            write = partial(reel.write, pieces=pieces, tags=tagger.of_output(request.shots), cues=cues)
            takes = None if request.take is None else Ledger(job.output.parent, job.film)
            path = publish(job.output, write, job.store.folder, (takes, "take") if takes else None)
            _write_clips(film, reel, tagger)
            sample_rate = reel.sample_rate()

    return Video(
        path=path,
        frames=workload.frames,
        fps=float(track.fps),
        width=reel.pictures.size[0],
        height=reel.pictures.size[1],
        seed=track.seed,
        precision=film.choices.precision,
        warnings=film.log.warnings,
        chunks=chunks,
        phases=film.log.phases.rows,
        decoded_frames=reel.pictures.decoded_frames,
        shots=[_shot_row(workload, number) for number in shots],
        retakes=_retake_rows(workload),
        keyframes=[keyframe.frame for keyframe in track.keyframes if not keyframe.anchor],
        draft=workload.is_draft,
        sample_rate=sample_rate,
    )


def make_pieces(film: Rendering, reel: Reel, pieces: Sequence[Piece], label: str, sound: bool = False) -> None:
    """Store those that are missing. Only takes need the model, so a new title or still loads none of it."""
    placement = film.model.placement
    decoder = reel.decoder

    def work(_: object) -> None:
        """If memory runs out this is called again, and goes on from the pieces that are stored."""
        vae, audio_vae, vocoder = map(placement.network, (decoder.component, "audio_vae", "vocoder"))
        decoders = Decoders(
            decoder,
            vae,
            audio_vae,
            vocoder,
            film.model.device,
            placement.plan.portions.codec_bytes,
            film.model.kernels.for_decoder(vae),
        )
        with film.progress.task(label, reel.pictures.frames_to_decode(pieces)) as bar:
            reel.decode(pieces, decoders, bar.advance, sound)

    if reel.needs_decoders(pieces, sound):
        placement.run(placement.plan.decode_phase(decoder.component), work)
        film.keep_portion_sizes()
    if frames := reel.pictures.frames_to_compose(pieces):
        with film.progress.task("Editing", frames) as bar:
            reel.pictures.compose(pieces, bar.advance)


def _cues(track: Track, shots: Sequence[int], output: Path) -> list[Cue]:
    if track.subtitles and not format_of(output).subtitles:
        warn(f"{quote(output)} has no subtitles, since its format has no track for them. An .mp4 or a .webm has one.")
        return []
    return cues_of(track, shots)


def _write_clips(film: Rendering, reel: Reel, tagger: Tagger) -> None:
    job = film.job
    if (clips := job.clip_folder()) is None:  # It is looked at again, since the render may have taken hours.
        return
    track = reel.track
    listed = edits(track)
    pieces = {shot: list(own) for shot, own in groupby(job.workload.clip_pieces, lambda piece: piece.shot)}

    def write_clip(shot: int, path: Path) -> None:
        tags = tagger.of_clip(pieces[shot], reel.identity(pieces[shot]))
        reel.write(path, pieces[shot], tags, timecode=timecode(first_timecode(track, listed[shot]), track.fps))

    spared = {path.resolve() for path in (job.output, *media_of(track))}
    clips.fill(track, write_clip, partial(reel.write_sound, pieces=job.workload.pieces), job.store.folder, spared)
    if not clips.is_whole:
        film.progress.say("The other clips, the sound and the timeline stay as they were.")


def _made(film: Rendering) -> Info:
    options = film.model.options
    workload = film.job.workload
    request = film.job.request
    others = {"upscale": str(request.upscale)} if request.upscale > 1 else {}
    for name, option in OPTIONS.items():
        value = (getattr(request, name) if name in JOB_OPTIONS else None) or getattr(options, name)
        if option.is_tagged and value != option.default:
            others[name] = f"{base_name(value[0])}:{value[1]}" if option.kind == "lora" else base_name(value)
    return Info(
        version=metadata.version("ltxchain"),
        model=base_name(options.model),
        precision=film.choices.precision,
        loras=[LoraRow(file=base_name(file), strength=strength) for file, strength in options.lora],
        options=others,
        draft=workload.is_draft,
        track=with_base_names(workload.track.to_dict(), workload.film_geometry.size),
    )


def _chunks(workload: Workload, rendered: set[tuple[WindowId, int]]) -> list[Chunk]:
    chunks = []
    for place, window in workload.wanted_windows():
        reused = sum((place, stage) not in rendered for stage in workload.stages)
        chunks.append(Chunk(window, reused, reused == len(workload.stages)))
    return chunks


def _shot_row(workload: Workload, number: int) -> ShotRow:
    shot = workload.track.shots[number]
    return ShotRow(
        name=shot.name,
        start=shot.start,
        end=shot.end,
        seed=shot.seed,
        prompt=shot.caption,
        shot=number + 1,
        join=shot.join,
    )


def _retake_rows(workload: Workload) -> list[RetakeRow]:
    """Of those that are seen. A retake generates whole latents, so its range is wider than the script's."""
    rows: dict[int, RetakeRow] = {}
    wanted = {window.retake_number for _, window in workload.wanted_windows()}
    for window in (window for run in workload.runs for window in run.windows):
        if (number := window.retake_number) is not None and number in wanted and window.frames:
            row = rows.setdefault(number, RetakeRow(start=window.frames.start, end=0, retake=number + 1))
            row["end"] = window.frames.stop
    return [rows[number] for number in sorted(rows)]
