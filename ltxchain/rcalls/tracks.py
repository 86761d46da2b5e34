"""R's arguments as tracks. Mistakes are blamed on the argument and the column as R knows them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from ltxchain.base.errors import InputError, Place
from ltxchain.base.remedies import for_tables
from ltxchain.options import Options
from ltxchain.rcalls.site import Site
from ltxchain.rcalls.wording import cell_lines, vector
from ltxchain.script import values
from ltxchain.script.fields import Fields, overridden, spelling
from ltxchain.script.reading import check_script_name, parse_script, script_source
from ltxchain.script.schema import LISTS, ONE_SHOT, TABLES, Key
from ltxchain.script.sheets import Frame, Sheet, column_key, meant_key, read_sheet, together
from ltxchain.script.tables import KEYS
from ltxchain.track.track import Track

FILM_SEED = "film_seed"  # the column in which a table of shots keeps the seed of its whole film

_NESTED = ("keyframes", "retakes", "scales", "cast", "keyframe", "retake")
_SETTINGS = ONE_SHOT | {name: key for name, key in TABLES["track"].items() if name not in Options.names()}


def split(given: Fields, own: Collection[str] = ()) -> tuple[Fields, Fields, Fields]:
    """The options of `load`, the call's `own` arguments, and a track's settings. Any other name is refused."""
    options = {name: value for name, value in given.items() if name in Options.names()}
    mine = {name: value for name, value in given.items() if name in own}
    settings = {name: value for name, value in given.items() if name not in options and name not in mine}
    for name in settings:
        if spelling(name) not in (*_SETTINGS, *_NESTED):
            raise unknown_argument(name, _SETTINGS, [*Options.names(), *own, *_NESTED, "progress", "pipeline", "wait"])
    return options, mine, settings


def unknown_argument(name: str, keys: Mapping[str, Key], others: Collection[str]) -> InputError:
    meant = meant_key(spelling(name), keys, others)
    remedy = f"did you mean `{meant}`?" if meant else "see this function's help for those that it takes"
    if keys and name in KEYS["shot"]:
        remedy = "it is a column of a data frame of shots"
    return InputError(f"unknown argument `{name}`; {remedy}", name, suggestion=meant)


class TrackReader:
    """Reads the track in one argument. `sheets` has the data frames that it held, by their kind of row."""

    def __init__(self, site: Site, argument: str) -> None:
        self.sheets: dict[str, Sheet] = {}
        self.source = ""  # the text of its script
        self._site = site
        self._argument = argument

    def track(self, given: object, settings: Fields) -> Track:
        """From a script's path, a data frame of shots, or a list of a script's keys. `settings` override its own."""
        if isinstance(given, str) and settings.keys() & set(KEYS["shot"]):
            self.script(given, {})  # It may be a prompt and no script, which is then the mistake to tell.
        for name in settings:
            if name in KEYS["shot"]:
                where = "make it a column" if isinstance(given, Frame) else "it belongs to each shot, so set it there"
                form = "a data frame of shots" if isinstance(given, Frame) else "a script or a list"
                raise InputError(f"{name} cannot be given beside {form}; {where}", name)
        if isinstance(given, str):
            return self.script(given, self.tables(settings))
        if isinstance(given, Frame):
            given = {"shots": given}
        if not isinstance(given, dict):
            forms = "one script's path, a data frame of shots, or a named list"
            raise InputError(f"{self._argument} must be {forms}", self._argument)
        fields = overridden(self.tables(given, self._argument), self.tables(settings))
        if "shot" in self.sheets and not self.sheets["shot"].rows:
            raise InputError(f"{self._argument} has no rows; give one for each shot", self._argument)
        with self.blaming(settings):
            return self._site.track(fields)

    def one_shot(self, prompt: object, settings: Fields) -> Track:
        fields = {"prompt": prompt} | self.tables(settings)
        with self.blaming({"prompt": prompt, **settings}):
            return self._site.track(fields, flat=True)

    def script(self, name: object, settings: Fields) -> Track:
        try:
            file = self._site.file(_script_name(name))
            check_script_name(file)
            self.source = script_source(file)
            return self.script_track(str(name), parse_script(self.source.removeprefix("\ufeff"), file), settings)
        except InputError as error:
            if all(self._argument_of(mistake.place) in settings for mistake in error.mistakes or [error]):
                raise self._by_column(error, settings) from None
            raise InputError(str(error), self._argument, suggestion=error.suggestion) from None

    def script_track(self, name: str, fields: Fields, settings: Fields) -> Track:
        return self._site.track(overridden(fields, settings), name)

    def tables(self, fields: Fields, argument: str | None = None) -> Fields:
        """With each data frame as rows. A lone named list, such as list(at = 2, image = "a.png"), is one row."""
        read = dict(fields)
        for name, value in fields.items():
            kind = spelling(name).removesuffix("s")
            if kind in (*LISTS, "cast") and isinstance(value, Frame):
                if kind == "shot":
                    value, seed = _without_film_seed(value, argument or name)
                    read |= {} if seed is None or read.get("seed") is not None else {"seed": seed}
                self.sheets[kind] = read_sheet(value, kind, argument or name, self._site.notice)
                read[name] = self.sheets[kind].rows
            elif isinstance(value, dict) and (kind in LISTS or (kind == "cast" and isinstance(value.get("name"), str))):
                read[name] = [value]
        return read

    @contextmanager
    def blaming(self, arguments: Collection[str] | None = None) -> Iterator[None]:
        """A mistake is blamed on one of `arguments`, or else on the track's. With none, any key is an argument."""
        try:
            yield
        except InputError as error:
            if error.place is None:
                raise
            raise self._by_column(error, arguments) from None

    def _argument_of(self, place: Place | None) -> str | None:
        if place is None or place.table == "shot":
            return self._argument
        return argument_for(place.table) or place.key

    def _by_column(self, error: InputError, arguments: Collection[str] | None) -> InputError:
        columns: dict[tuple[str | None, str | None], dict[int, str]] = {}
        for mistake in error.mistakes or [error]:
            table, row, key = mistake.place or Place(None, None, None)
            problem = mistake.problem
            if mistake.suggestion in TABLES[table or "track"]:
                problem = f"unknown name `{key}`; did you mean `{mistake.suggestion}`?"
            columns.setdefault((table, key), {}).setdefault(self._row(table, row), problem)
        lines = [self._line(table, key, problems) for (table, key), problems in columns.items()]
        argument = self._argument_of(error.place)
        if arguments is not None and argument not in arguments:
            argument = self._argument
        reworded = together(lines, argument, error)
        if error.place and (sheet := self.sheets.get(error.place.table or "")):
            table, row, key = error.place
            reworded.place = Place(table, self._row(table, row), sheet.headers.get(key or "", key))
        return reworded

    def _row(self, table: str | None, row: int | None) -> int:
        """In the data frame, with its empty rows. 0 stands for no row."""
        sheet = self.sheets.get(table or "")
        return sheet.numbers[row - 1] if sheet and row else row or 0

    def _line(self, table: str | None, key: str | None, problems: dict[int, str]) -> str:
        if table is None or 0 in problems:
            return for_tables(f"{table}: " + problems[0] if table else problems[0])
        if (sheet := self.sheets.get(table)) is None:
            return cell_lines(table, None, problems)
        has_gaps = sheet.numbers[-1] > len(sheet.numbers)
        return cell_lines("row" if has_gaps else table, sheet.headers.get(key or "", key), problems)


def argument_for(table: str | None) -> str | None:
    """The argument that holds such a table."""
    return f"{table}s" if table in LISTS else table


def _script_name(given: object) -> str:
    try:
        return values.file_text(given)
    except InputError as error:
        raise InputError(f"script {error}") from None


def _without_film_seed(shots: Frame, argument: str) -> tuple[Frame, object]:
    """A new shot may leave that cell empty."""
    own = [column for column in shots.columns if column_key(column.name) == FILM_SEED]
    seeds = list({repr(cell): cell for column in own for cell in column.cells if cell not in (None, "")}.values())
    if len(seeds) > 1:
        problem = f"is the whole film's, and has the values {vector(seeds)}; keep one"
        raise InputError(f"column `{own[0].name}` {problem}", argument)
    return Frame([column for column in shots.columns if column not in own], shots.count), next(iter(seeds), None)
