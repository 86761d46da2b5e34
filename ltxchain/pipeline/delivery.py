"""From a job's finished latents to its files. Only the pieces that the work folder lacks are decoded."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from importlib import metadata

from ltxchain.chain.pieces import Piece
from ltxchain.chain.workload import WindowId, Workload
from ltxchain.options import OPTIONS
from ltxchain.output.decoding import Decoders
from ltxchain.output.health import Chunk, Health
from ltxchain.output.publishing import publish
from ltxchain.output.reel import Reel
from ltxchain.output.result import RetakeRow, ShotRow, Video
from ltxchain.output.tagging import Tagger
from ltxchain.output.tags import Info, LoraRow, base_name, with_base_names
from ltxchain.pipeline.rendering import Rendering
from ltxchain.track.track import media_of
from ltxchain.work.ledger import Ledger


def write_video(film: Rendering, rendered: set[tuple[WindowId, int]]) -> Video:
    """`rendered` has the stages of windows that any process has denoised."""
    job = film.job
    request = job.request
    workload = job.workload
    track = workload.track
    pieces = workload.pieces
    stage = workload.stages[-1]
    with film.log.phase("decode"):
        survey = job.survey()  # Other processes may have rendered some of it.
        if survey.lacking(workload):
            raise job.store.lost()
        timeline = partial(job.chain.timeline, stage=stage, stored=survey.stored)
        with closing(job.reel(stage, job.output.suffix, timeline)) as reel:
            decode(film, reel, pieces, "Decoding", sound=request.clips is not None)
            health = Health(track)
            for piece in pieces:
                health.add(piece.frames.start, reel.figures(piece))
            chunks = health.report(_chunks(workload, rendered))

            tagger = Tagger(_made(film), workload, request.tags)
            write = partial(reel.write, pieces=pieces, tags=tagger.of_output(request.shots))
            takes = None if request.take is None else Ledger(job.output.parent, job.film)
            path = publish(job.output, write, job.store.folder, (takes, "take") if takes else None)
            _write_clips(film, reel, tagger)
            sample_rate = reel.sample_rate()

    return Video(
        path=path,
        frames=workload.frames,
        fps=float(track.fps),
        width=reel.size[0],
        height=reel.size[1],
        seed=track.seed,
        precision=film.choices.precision,
        warnings=film.log.warnings,
        chunks=chunks,
        phases=film.log.phases.rows,
        decoded_frames=reel.decoded_frames,
        shots=[_shot_row(workload, number) for number in dict.fromkeys(piece.shot for piece in pieces)],
        retakes=_retake_rows(workload),
        keyframes=[keyframe.frame for keyframe in track.keyframes],
        draft=workload.is_draft,
        sample_rate=sample_rate,
    )


def decode(film: Rendering, reel: Reel, pieces: Sequence[Piece], label: str, sound: bool = False) -> None:
    placement = film.model.placement
    decoder = film.job.workload.decoder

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
        with film.progress.task(label, reel.frames_to_decode(pieces)) as bar:
            reel.decode(pieces, decoders, bar.advance, sound)

    if reel.missing(pieces, sound):
        placement.run("decode", work)
        film.keep_portion_sizes()


def _write_clips(film: Rendering, reel: Reel, tagger: Tagger) -> None:
    job = film.job
    if (clips := job.clip_folder()) is None:  # It is looked at again, since the render may have taken hours.
        return
    spared = {path.resolve() for path in (job.output, *media_of(reel.track))}
    clips.write(reel, job.workload.pieces, tagger.of_clip, job.store.folder, spared)
    if not clips.is_whole:
        film.progress.say("The other clips, the sound and the timeline stay as they were.")


def _made(film: Rendering) -> Info:
    options = film.model.options
    workload = film.job.workload
    others = {}
    for name, option in OPTIONS.items():
        if option.is_tagged and (value := getattr(options, name)) != option.default:
            others[name] = f"{base_name(value[0])}:{value[1]}" if option.kind == "lora" else base_name(value)
    return Info(
        version=metadata.version("ltxchain"),
        model=base_name(options.model),
        precision=film.choices.precision,
        loras=[LoraRow(file=base_name(file), strength=strength) for file, strength in options.lora],
        options=others,
        draft=workload.is_draft,
        track=with_base_names(workload.track.to_dict(), workload.geometry.size),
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
