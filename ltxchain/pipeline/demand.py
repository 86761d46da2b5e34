"""What of a workload matters to memory."""

from ltxchain.chain.workload import Workload
from ltxchain.media.needs import reading_bytes
from ltxchain.placement.needs import Demand, StageExtras


def demand_of(workload: Workload, prompts: int, has_previews: bool = False) -> Demand:
    """Of the whole film, even for a draft or a few shots, so that they make the same choices as it does."""
    track = workload.track
    runs = workload.runs
    windows = workload.windows
    first_stages = [workload.setup(window, 0) for window in windows]
    images = {keyframe.image for keyframe in track.keyframes} | {shot.image for shot in track.shots if shot.image}
    images |= {image for setup in first_stages if setup.sheet for image in setup.sheet.images}
    clips = {shot.video for shot in track.shots if shot.video}
    references = {shot.reference for shot in track.shots if shot.reference}
    stills = {shot.still for shot in track.shots if shot.still}
    shown_footage = {shot.footage for shot in track.shots if shot.footage}
    has_voice = any(setup.voice for setup in first_stages)
    # A film of titles and stills alone has no window.
    return Demand(
        workload.geometry,
        window_frames=max((len(window.video.seen) + len(window.keyframes) for window in windows), default=1),
        window_audio=max((len(window.audio.seen) for window in windows), default=1),
        prompts=prompts,
        picture_frames=max(1 if images else 0, track.overlap if clips else 0, 9 if references else 0),
        encodes_sound=bool(clips) or has_voice or any(run.sounds for run in runs),
        keyframes=max((len(window.keyframes) for window in windows), default=0),
        timeline_audio=max((run.audio_latents for run in runs), default=1),
        upsamplers=tuple({stage.upsampler for stage in workload.recipe.stages if stage.upsampler}),
        passes=max((setup.passes for setup in first_stages), default=1),
        references=workload.recipe.stages[0].references,
        reading_bytes=max(
            [0, *(reading_bytes(path, "image") for path in images | stills)]
            + [reading_bytes(path, "footage") for path in clips | references | shown_footage]
        ),
        extras=tuple(_extras(workload, stage) for stage in range(workload.geometry.stages)),
        upscaled=workload.recipe.upscale > 1,
        decoder=workload.film_decoder.name,
        preview_decoder=workload.preview_decoder.name if has_previews or workload.is_draft else None,
    )


def _extras(workload: Workload, stage: int) -> StageExtras:
    setups = [workload.setup(window, stage) for window in workload.windows]
    return StageExtras(
        sheet=any(setup.sheet for setup in setups),
        slots=max((sum(map(len, workload.slots(window, stage))) for window in workload.windows), default=0),
        reference_factor=2 if workload.recipe.stages[stage].sees_earlier else 0,
        voice_latents=max((setup.voice.latents for setup in setups if setup.voice), default=0),
        passes=max((setup.passes for setup in setups), default=1),
        branches=frozenset(setup.branches for setup in setups),
    )
