"""The model and the LoRAs that a call of the R package's names. They never go up, so R is asked about their files."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ltxchain.base.errors import InputError, warn
from ltxchain.base.paths import absolute, expand_home
from ltxchain.base.quoting import quote
from ltxchain.checkpoint.named_weights import is_file_here, weights_named
from ltxchain.options import OPTIONS, Options, parse_option
from ltxchain.script.weight_names import could_be_on_the_hub, is_surely_a_file, lora_text
from ltxchain.server.root import last_part
from ltxchain.server.weights import refuse_other

WHOLE_PATH = re.compile(r"[/\\~]|[A-Za-z]:")  # on any system


def beside(script: str | None, name: str) -> str:
    """R's path for a file that its script names."""
    return name if script is None or WHOLE_PATH.match(name) else posixpath.join(posixpath.dirname(script), name)


class NamedWeights:
    """`answers` has, for each file that R was asked about, its digest, or else whether it is there.

    `questions` has those that R must still be asked about, each with whether its digest is needed.
    """

    def __init__(self, served: Options, answers: Mapping[str, str | bool]) -> None:
        self.digests = {name: answer for name, answer in answers.items() if isinstance(answer, str)}
        self.questions: dict[str, bool] = {}
        self._served = served
        self._answers = answers

    def of_script(self, name: str, value: object, script: str | None) -> Any:
        """A script's key as `Track.to_dict` would give it on R's machine."""
        weights = weights_named(name, parse_option(name, value))
        if name == "model":
            return self._located(weights[0][0], script, is_model=True)
        texts = [lora_text(self._located(file, script), strength) for file, strength in weights]
        return texts if OPTIONS[name].kind == "loras" else texts[0]

    def compare(self, name: str, value: object, is_in_script: bool) -> None:
        """Refuse weights that are not the server's, and warn where only their names say that they are."""
        asked = weights_named(name, parse_option(name, value))
        own = weights_named(name, getattr(self._served, name))
        by_name = []
        for (theirs, _), (ours, _) in zip(asked, own, strict=False):
            path = absolute(expand_home(ours)).as_posix()
            if theirs in (ours, path) and OPTIONS[name].kind in ("model", "part"):
                continue  # Each R session would have to read tens of gigabytes.
            if is_file_here(ours) and self._answers.get(theirs, True) is True:
                self.questions[theirs] = True
            elif not (is_file_here(ours) and theirs in self.digests) and not _is_end_of(theirs, ours, path):
                by_name.append(theirs)
        if self.questions:
            return
        refuse_other(self._served, name, value, self.digests, is_in_script)
        for theirs in by_name:
            warn(
                f"{name} {quote(Path(theirs))} is taken to be the server's {quote(last_part(theirs))} by its name "
                "alone, since only one of the two machines has the file. Check that the server has the one that you "
                f"mean, and leave {name} out."
            )

    def stop_if_asking(self) -> None:
        if self.questions:
            raise InputError("R has still to answer about its weights.")

    def _located(self, file: str, script: str | None, is_model: bool = False) -> str:
        path = beside(script, file)
        if path == file or (is_model and "/" not in file and not is_surely_a_file(file)):
            return file
        if not could_be_on_the_hub(file):
            return path
        if path not in self._answers:
            self.questions.setdefault(path, False)
        return path if self._answers.get(path) else file


def _is_end_of(name: str, *paths: str) -> bool:
    parts = PurePosixPath(name).parts
    return any(PurePosixPath(path).parts[-len(parts) :] == parts for path in paths)
