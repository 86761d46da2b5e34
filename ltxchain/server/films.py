"""From what a client sent to a request. Every path in that is the server's own choice."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ltxchain.base.errors import InputError, LtxchainError, collect_warnings
from ltxchain.base.quoting import quote
from ltxchain.checkpoint.named_weights import WEIGHT_OPTIONS
from ltxchain.destinations import located
from ltxchain.options import FIXED_AT_LOAD, Options
from ltxchain.request import Request, as_track, without_none
from ltxchain.script.fields import Fields, spelling, with_paths
from ltxchain.script.reading import MOST_BYTES, parse_script
from ltxchain.server.answers import Refusal
from ltxchain.server.file_store import FileStore
from ltxchain.server.mask import Mask
from ltxchain.server.root import Root, plain_name
from ltxchain.server.shapes import Film, Named, Source
from ltxchain.server.weights import refuse_other
from ltxchain.track.track import Track, as_given, with_located_files
from ltxchain.work.films import digest

_AS_GIVEN = Film.model_fields.keys() - Source.model_fields.keys() - {"preview", "clips"}


class Reader:
    """Reads the films of one call or one job. `mask` learns the client's name for each path that it chooses."""

    def __init__(self, root: Root, files: FileStore, options: Options, mask: Mask) -> None:
        self.mask = mask
        self.inputs: set[str] = set()  # the hashes of the files that were found
        self.names: dict[Path, str] = {}  # the client's, of those files
        self.warnings: list[str] = []
        self._root = root
        self._files = files
        self._options = options
        self._missing: dict[str, str | None] = {}

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Files that the client has still to send come before any mistake, which may only be their absence."""
        heard: list[str] = []
        try:
            with collect_warnings(heard):
                yield
        except LtxchainError as error:
            if not self._missing:
                raise self.mask.error(error) from None
        self.warnings += self.mask(heard)
        if self._missing:
            problem = (
                f"The server lacks {quote(next(iter(self._missing)))}. Upload what `missing` lists, and ask again."
            )
            missing = [{"name": name, "sha256": sha256} for name, sha256 in self._missing.items()]
            raise Refusal(409, problem, "missing_files", missing=missing)

    def file(self, name: str, hashes: Mapping[str, str | None]) -> Path:
        sha256 = hashes.get(name)
        path = self._files.named(sha256, name) if sha256 else None
        if sha256 and path:
            self.inputs.add(sha256)
        elif sha256 or name not in hashes:
            self._missing[name] = sha256
        path = path or self._root.files / "absent" / digest(name) / plain_name(name)
        self.mask.show(path, name)
        self.names[path] = name
        return path

    def track(self, source: Source, needs_prompt: bool = True) -> Track:
        script = self.script(source.script) if source.script else None
        fields = self._fields(source)
        if source.one_shot is not None and not needs_prompt:
            fields["prompt"] = fields.get("prompt") or "any prompt"
        track = with_located_files(
            {key: value for key, value in fields.items() if spelling(key) not in FIXED_AT_LOAD},
            lambda name: self.file(name, source.files or {}),
            script=script,
            label=quote(script) if script else None,
            flat=source.one_shot is not None,
        )
        self._refuse_other_weights(source)
        return as_track(track, **dict(source.overrides or {}))

    def as_sent(self, track: Track, source: Source) -> Fields:
        """The checked track as data, with the client's names in it."""
        return self._fixed_at_load(source) | with_paths(as_given(track), self.names.__getitem__)

    def script(self, script: Named) -> Path:
        """The path by which work folders know the film. The script itself is never kept."""
        path = self._root.noted(script.identity, script.name)
        self.mask.show(path, script.name)
        return path

    def output(self, output: Named) -> Path:
        path = self._root.output(output.identity, output.name)
        self.mask.show(path, output.name)
        return path

    def work(self, source: Source) -> Path | None:
        return None if source.work is None else self._root.work_folder(source.work)

    def question(self, film: Film, needs_prompt: bool = True) -> Request:
        """For a price or a record, which write nothing."""
        return self._request(film, self.track(film, needs_prompt), {})

    def request(self, film: Film, scratch: Path) -> Request:
        """For a render, whose film must have an output. `scratch` is a folder of its own."""
        assert film.output is not None
        folders = {"preview": scratch / "preview"} if film.preview else {}
        if film.clips:
            lasting = self._root.noted(film.output.identity, "clips")  # There, each clip keeps its name.
            folders["clips"] = scratch / "clips" if film.clips == "fresh" else lasting
        return self._request(film, self.track(film), folders)

    def _request(self, film: Film, track: Track, folders: dict[str, Path]) -> Request:
        asked = {name: getattr(film, name) for name in sorted(_AS_GIVEN)}
        output = self.output(film.output) if film.output else None
        request = located(Request.of(track, output, work=self.work(film), **folders, **asked))
        if request.take is not None and len(request.shots or ()) != 1:
            raise InputError("take is the seed of one shot, so shots must name just one", "take")
        return request

    def _fields(self, source: Source) -> Fields:
        if source.text is None:
            return without_none(source.one_shot) if source.one_shot is not None else dict(source.track or {})
        path = self.script(source.script or Named(name="script.toml", key=None))
        if path.suffix.lower() not in (".toml", ".json", ".csv"):
            raise InputError(f"script {quote(path)} must end in .toml, .json or .csv", "script")
        if (size := len(source.text.encode(errors="replace"))) > MOST_BYTES:
            raise InputError(f"script {quote(path)} has {size:,} bytes, over the limit of 1 MB; split it", "script")
        return parse_script(source.text.removeprefix("\ufeff"), path)

    def _fixed_at_load(self, source: Source) -> Fields:
        fields = without_none(self._fields(source))
        return {spelling(key): value for key, value in fields.items() if spelling(key) in FIXED_AT_LOAD}

    def _refuse_other_weights(self, source: Source) -> None:
        given = without_none(source.options or {})
        for name in sorted(given.keys() - WEIGHT_OPTIONS):
            raise InputError(f"options cannot hold {quote(name)}; give only {', '.join(WEIGHT_OPTIONS)}", "options")
        for name, value in (self._fixed_at_load(source) | given).items():
            refuse_other(self._options, name, value, source.digests or {}, is_in_script=name not in given)


def with_output(film: Film) -> Film:
    """A film that names no output is known by what it asks for, so that asking again goes on from its chunks."""
    if film.output:
        return film
    output = Named(name="video.mp4", key=digest(film.model_dump(warnings=False)))
    return film.model_copy(update={"output": output, "temporary": True, "keep_work": False})
