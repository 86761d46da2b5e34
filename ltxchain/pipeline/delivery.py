"""From a job's finished latents to its files. Only the pieces that the work folder lacks are decoded."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import warn
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.phases import keep_piece_sizes
from ltxchain.render.chain import Chain
from ltxchain.render.clips import write_clips
from ltxchain.render.health import Health
from ltxchain.render.pieces import Piece
from ltxchain.render.reel import Reel
from ltxchain.render.result import RetakeRow, ShotRow, Video
from ltxchain.render.store import Store
from ltxchain.render.streams import Decoders
from ltxchain.render.tags import Info, LoraRow, base_name, tag_text, tagged_script
from ltxchain.render.workload import Workload

_FILE_OPTIONS = ("text_encoder", "upsampler", "video_vae", "audio_vae", "text_projection")
_LORA_OPTIONS = ("distilled_lora", "ic_lora")
_PLAIN_OPTIONS = ("recipe", "text_precision", "attention")
_MOST_CLIP_TAG_BYTES = 2**26


def write_video(model: Model, job: Job) -> Video:
    request = job.request
    workload = job.workload
    track = workload.track
    pieces = workload.pieces
    shots = list(dict.fromkeys(piece.shot for piece in pieces))
    is_draft = len(workload.stages) < track.stages
    with job.log.phase("decode"), ExitStack() as cleanup:
        job.chain.find_stored()  # Other processes may have rendered some of it.
        reel = reel_of(workload, job.chain, job.store, workload.stages[-1], request.output.suffix)
        cleanup.callback(reel.close)
        _decode(model, job, reel, pieces, "Decoding", sound=request.clips is not None)
        health = Health(track)
        for piece in pieces:
            health.add(piece.frames.start, reel.figures(piece))
        chunks = health.report(job.chunks())

        made = _made(model, job, is_draft)
        tags = _tags(made, request.shots)
        reel.write(request.output, pieces, tags)
        if request.clips is not None:
            if tags is None or not _fits_every_clip(tags, len(shots)):
                made = None
            write_clips(reel, pieces, request.clips, lambda shot: _tags(made, [shot]), keep=[request.output])
        sample_rate = reel.sample_rate()

    return Video(
        path=request.output,
        frames=sum(len(piece.frames) for piece in pieces),
        fps=float(track.fps),
        width=reel.size[0],
        height=reel.size[1],
        seed=track.seed,
        precision=job.choices.precision,
        warnings=job.log.warnings,
        chunks=chunks,
        phases=job.log.phases.rows,
        decoded_frames=reel.decoded_frames,
        shots=[_shot_row(workload, number) for number in shots],
        retakes=_retake_rows(workload),
        keyframes=[keyframe.frame for keyframe in track.keyframes],
        draft=is_draft,
        sample_rate=sample_rate,
    )


def write_preview(model: Model, job: Job, reel: Reel, piece: Piece, path: Path) -> None:
    """One piece of a reel of the first stage, whose latents must be rendered. It has no tags."""
    with job.log.phase("decode"):
        reel.refresh()
        _decode(model, job, reel, [piece], "Decoding a preview")
        reel.write(path, [piece])


def frames_to_decode(workload: Workload, chain: Chain | None, store: Store | None, suffix: str) -> int:
    """For a plan, after `chain.find_stored()`. With no chain, nothing is stored."""
    if chain is None or store is None:
        return workload.reach.frames_decoded(workload.runs, workload.pieces)
    return reel_of(workload, chain, store, workload.stages[-1], suffix).forecast(workload.pieces)


def reel_of(workload: Workload, chain: Chain, store: Store, stage: int, suffix: str) -> Reel:
    keys = chain.keys
    return Reel(
        workload.track,
        workload.geometry,
        workload.runs,
        stage,
        suffix,
        store,
        timeline=lambda run: chain.timeline(run, stage),
        reach=workload.reach,
        picture_decoder=keys.video_codec,
        sound_decoder=content_hash(keys.audio_codec, keys.checkpoint["vocoder"].fingerprint),
        unchanged=chain.inputs.files.unchanged,
    )


def _decode(model: Model, job: Job, reel: Reel, pieces: Sequence[Piece], label: str, sound: bool = False) -> None:
    placement = model.placement

    def work(_: object) -> None:
        """If memory runs out this is called again, and goes on from the pieces that are stored."""
        vae, audio_vae, vocoder = map(placement.network, ("vae", "audio_vae", "vocoder"))
        decoders = Decoders(vae, audio_vae, vocoder, model.device, placement.plan.pieces.codec_bytes)
        with job.progress.task(label, reel.frames_to_decode(pieces)) as bar:
            reel.decode(pieces, decoders, bar.advance, sound)

    if reel.missing(pieces, sound):
        placement.run("decode", work)
        keep_piece_sizes(model, job)


def _made(model: Model, job: Job, is_draft: bool) -> Info | None:
    """None if the files are to have no tags."""
    if not job.request.tags:
        return None
    options = model.options
    given = {name: value for name, value in vars(options).items() if value != getattr(type(options), name)}
    others = {name: base_name(given[name]) for name in _FILE_OPTIONS if name in given}
    others |= {name: f"{base_name(given[name][0])}:{given[name][1]}" for name in _LORA_OPTIONS if name in given}
    others |= {name: given[name] for name in _PLAIN_OPTIONS if name in given}
    return Info(
        version=metadata.version("ltxchain"),
        model=base_name(options.model),
        loras=[LoraRow(file=base_name(file), strength=strength) for file, strength in options.lora],
        precision=job.choices.precision,
        options=others,
        draft=is_draft,
        shots=None,
        track=tagged_script(job.workload.track, job.workload.geometry.size),
    )


def _tags(made: Info | None, shots: Sequence[int] | None) -> str | None:
    if made is None:
        return None
    return tag_text(made if shots is None else replace(made, shots=[shot + 1 for shot in shots]))


def _fits_every_clip(tags: str, clips: int) -> bool:
    """Each clip holds the whole script, so the total grows with the square of the number of shots."""
    fits = len(tags) * clips <= _MOST_CLIP_TAG_BYTES
    if not fits:
        warn(f"The script would take {len(tags) * clips:,} bytes in all {clips:,} clips, so only the film has tags.")
    return fits


def _shot_row(workload: Workload, number: int) -> ShotRow:
    shot = workload.track.shots[number]
    return ShotRow(
        name=shot.name,
        start=shot.start,
        end=shot.end,
        seed=shot.seed,
        prompt=shot.prompt,
        shot=number + 1,
        join=shot.join,
    )


def _retake_rows(workload: Workload) -> list[RetakeRow]:
    """Of those that the file needed. A retake generates whole latents, so its range is wider than the script's."""
    rows: dict[int, RetakeRow] = {}
    wanted = {window.retake_number for _, window in workload.wanted_windows()}
    for window in (window for run in workload.runs for window in run.windows):
        if (number := window.retake_number) is not None and number in wanted:
            row = rows.setdefault(number, RetakeRow(start=window.frames.start, end=0, retake=number + 1))
            row["end"] = window.frames.stop
    return [rows[number] for number in sorted(rows)]
