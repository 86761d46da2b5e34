"""One track on its way to one file, phase by phase."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import InputError, collect_warnings, warn
from ltxchain.media.sound import sound_seconds
from ltxchain.memory.phases import Phases
from ltxchain.model import kernels, transformer, video_codec
from ltxchain.model.denoiser import Denoiser, Noise, Stage
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.model.sampler import Pair
from ltxchain.pipeline.failures import explained
from ltxchain.pipeline.forecast import Workload, summary
from ltxchain.pipeline.settings import Settings
from ltxchain.pipeline.studio import Studio
from ltxchain.placement.planner import Job
from ltxchain.progress import Progress, Task
from ltxchain.render.chain import Chain, Chunk
from ltxchain.render.decode import Decoders, write_track
from ltxchain.render.health import Health
from ltxchain.render.inputs import Encode, Encoders, Inputs
from ltxchain.render.result import Video
from ltxchain.render.store import Record, Store
from ltxchain.render.timeline import Timeline
from ltxchain.request import Request
from ltxchain.track.windows import Run, Window, latent_of

# About ten minutes of denoising on a consumer card. That compiling repays itself by then is an estimate.
_COMPILE_FROM_OPERATIONS = 3e16


class Film:
    """Making one checks the request against the model and the machine, and loads nothing."""

    def __init__(self, studio: Studio, request: Request, progress: Progress) -> None:
        self.request, self.store, self.phases = request, Store(request.output), Phases(studio.device)
        self.warnings: list[str] = []
        self._studio, self._track, self._progress = studio, request.track, progress
        self._given = {request.embeds.prompt: request.embeds} if request.embeds else {}
        with self._phase("plan"):
            self.workload = Workload(request.track, studio.checkpoint)
            self.runs, self._geometry = self.workload.runs, self.workload.geometry
            prompts = [prompt for prompt in self.workload.prompts if prompt not in self._given]
            for prompt in prompts:
                studio.checkpoint.tokenize(prompt)
            self._job = Job.of(self._track, self._geometry, self.runs, len(prompts))
            earlier = Settings.recorded(self.store, self._subject)
            self.plan = studio.plan(self._job, earlier.choices if earlier else None)

    def choose(self) -> Settings:
        """What an earlier render into this folder chose, where that still works; and record it."""
        studio, track = self._studio, self._track
        with self._phase("plan"):
            earlier, passing = Settings.recorded(self.store, self._subject), studio.checked_attention(self.plan)
            attention = earlier.attention if earlier and set(earlier.attention) <= set(passing) else passing
            compile = studio.options.compile
            if compile is None:
                repays = sum(map(self.workload.run_cost, self.runs)) >= _COMPILE_FROM_OPERATIONS
                compile = studio.device.is_cuda and (earlier.compile if earlier else repays)
            settings = Settings(self.plan.choices, attention, compile)
            self._mention_unfinished_work()
            settings.record(self.store, self._subject, self.request.keep_work, track.seed)
            self._progress.say(f"{self.request.output.name}: {summary(self.workload, self.plan, studio.machine)}")
            if track.audio and (silent := track.frames - sound_seconds(track.audio) * track.fps) > 1:
                warn(f"The soundtrack ends {float(silent / track.fps):.2f} s before the picture; silence follows it.")
        return settings

    def follow(self, settings: Settings) -> None:
        with self._phase("plan"):
            if self._subject not in self.store.manifest().choices:
                raise InputError(
                    f"{self.store.folder} is not the first process's work folder for this model. Give every process "
                    "the same model and the same output, on shared storage.",
                    "output",
                )
            self._settings, self.plan = settings, self._studio.plan(self._job, settings.choices)
            self._studio.checked_attention(self.plan)
            embeds, model = self.request.embeds, self._studio.checkpoint["connectors"].fingerprint
            if embeds and embeds.model != model:
                raise InputError(
                    f"connector_embeds were made with another model ({embeds.model[:8]}; this one is {model[:8]}). "
                    "Encode the prompt again with this one.",
                    "connector_embeds",
                )

    def prepare(self, numbers: Sequence[int]) -> None:
        """Encode the prompts and the media that these runs use, and that are not in the store yet."""
        placement, store, runs = self._studio.placement, self.store, [self.runs[number] for number in numbers]
        with self._phase("plan"):
            prompts = dict.fromkeys(
                window.prompt for run in runs for window in run.windows if window.prompt not in self._given
            )
            new_prompts = [prompt for prompt in prompts if not store.has(self._prompt_key(prompt), "embeddings")]
            new_media = {key: encode for key, encode in self._inputs.needed(runs).items() if not store.has(key)}
        if new_prompts:
            with self._working("text"):
                for embeds in self._studio.encode_prompts(new_prompts, self._progress):
                    store.put_embeds(self._prompt_key(embeds.prompt), embeds)
        if new_media:
            with self._working("encode"), self._progress.task("Encoding media", len(new_media)) as task:
                for key, encode in new_media.items():
                    store.put(key, placement.run("encode", partial(self._encode, encode)))
                    task.advance(1)

    def denoise(self, numbers: Sequence[int], task: Task) -> dict[int, list[Chunk]]:
        """These runs' chunks. The transformer boards for the first that is not in the store, and stays."""
        config = self._studio.checkpoint["transformer"].skeleton.config
        model = content_hash(self._model, self.plan.choices.precision)
        channels, generate = (config.in_channels, config.audio_in_channels), partial(self._generate, task)
        chain = Chain(self._track, self._geometry, self.store, self._inputs, model, channels, self._embeds, generate)
        chunks: dict[int, list[Chunk]] = {number: [] for number in numbers}
        with self._working("denoise"), kernels.using_attention(self._settings.attention):
            for number, done in chunks.items():
                for chunk in chain.render(self.runs[number]):
                    done.append(chunk)
                    if chunk.reused:
                        task.skip(self.workload.window_cost(chunk.window))
        return chunks

    def decode(self, chunks: Sequence[Sequence[Chunk]]) -> Video:
        """From every run's chunks."""
        track, placement = self._track, self._studio.placement

        def timelines() -> Iterator[tuple[Run, Timeline]]:
            for run, done in zip(self.runs, chunks, strict=True):
                timeline = Timeline(run, self.store, self._inputs.opening(run))
                for chunk in done:
                    timeline.place(chunk.key, chunk.window)
                yield run, timeline

        def write(_: object) -> Health:
            health = Health(track)
            vae, audio_vae, vocoder = map(placement.network, ("vae", "audio_vae", "vocoder"))
            decoders = Decoders(vae, audio_vae, vocoder, self._studio.device, placement.plan.choices.piece_bytes)
            with self._progress.task("Decoding", track.frames) as task:
                watchers = health.watch, lambda frames: task.advance(len(frames))
                write_track(track, self._geometry, timelines(), decoders, self.store, watchers)
            return health

        with self._working("decode"):
            rows = placement.run("decode", write).report([chunk for done in chunks for chunk in done])
        if not self.request.keep_work:
            self.store.clear()
        (width, height), precision = self._geometry.size, self.plan.choices.precision
        return Video(
            self.request.output,
            track.frames,
            float(track.fps),
            width,
            height,
            track.seed,
            precision,
            self.warnings,
            rows,
            self.phases.rows,
        )

    def _mention_unfinished_work(self) -> None:
        """R draws its seeds, so after a crash its user may have no other way to learn that one."""
        earlier = self.store.manifest()
        if not earlier.kept and isinstance(earlier.seed, int) and earlier.seed != self._track.seed:
            self._progress.announce(
                f"{self.store.folder} holds an unfinished render with seed {earlier.seed}, and this one has seed "
                f"{self._track.seed}. To go on from that one, stop this one before it ends, and give that seed."
            )

    def _encode(self, encode: Encode, _: object) -> Record:
        placement = self._studio.placement
        vae, audio_vae = map(placement.network, ("vae", "audio_vae"))
        return encode(Encoders(vae, audio_vae, placement.plan.choices.piece_bytes))

    def _generate(
        self, task: Task, window: Window, prompt: ConnectorEmbeds, stages: Sequence[Stage], noise: Noise
    ) -> list[Pair]:
        studio, placement = self._studio, self._studio.placement
        # Unless asked to, compile only the shape that recurs.
        usual = len(window.video.seen) == latent_of(self._track.window) and not window.keyframes
        compiled = self._settings.compile and (usual or studio.options.compile)
        run_block = studio.compiled_block() if compiled else transformer.run_block
        step_costs = [sum(step) for step in self.workload.steps(window)]

        def upsample(latents: Tensor) -> Tensor:
            return video_codec.upsample(placement.network("vae"), placement.network("upsampler"), latents)

        def work(blocks: Iterable[Network]) -> list[Pair]:
            network, pieces = placement.network("transformer"), placement.plan.choices.piece_tokens
            denoiser = Denoiser(network, blocks, upsample, studio.device, run_block, pieces)
            return denoiser.generate(prompt, stages, noise, lambda stage: task.advance(step_costs[stage]))

        results = placement.run("denoise", work)
        self._keep_plan()
        return results

    def _embeds(self, prompt: str) -> ConnectorEmbeds:
        return self._given.get(prompt) or self.store.embeds(self._prompt_key(prompt))

    def _prompt_key(self, prompt: str) -> str:
        return content_hash("prompt", self._text_model, prompt)

    @cached_property
    def _text_model(self) -> str:
        checkpoint, precisions = self._studio.checkpoint, self.plan.precisions
        return content_hash(*((checkpoint[name].fingerprint, precisions.of(name)) for name in ("gemma", "connectors")))

    @cached_property
    def _model(self) -> list[str]:
        return [
            self._studio.checkpoint[name].fingerprint for name in ("transformer", "upsampler")[: self._track.stages]
        ]

    @cached_property
    def _inputs(self) -> Inputs:
        codec = content_hash(self._studio.checkpoint["vae"].fingerprint, self.plan.precisions.plain)
        return Inputs(self._track, self._geometry, self.runs, codec)

    @property
    def _subject(self) -> str:
        """What the recorded choices were made for. It is known from the header, before any download."""
        file = self._studio.checkpoint.file
        return content_hash(sorted(file.metadata.items()), file.nbytes, self._geometry.canvas, self._track.stages)

    @contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        try:
            with explained(name), collect_warnings(self.warnings), self.phases(name):
                yield
        finally:
            self.store.forget()  # a batch may hold hundreds of films

    @contextmanager
    def _working(self, name: str) -> Iterator[None]:
        with self._phase(name), self._studio.working(self.plan, self.phases, self._progress):
            yield
            self._keep_plan()

    def _keep_plan(self) -> None:
        """With whatever running out of memory has changed, so that a resumed render starts from there."""
        self.plan = self._studio.placement.plan
        if self.plan.choices != self._settings.choices:
            self._settings = replace(self._settings, choices=self.plan.choices)
            self._settings.record(self.store, self._subject, self.request.keep_work, self._track.seed)
