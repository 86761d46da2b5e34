"""What ltxchain chose for a render. The work folder keeps it, and every process follows it."""

from dataclasses import asdict, dataclass

from ltxchain.errors import warn
from ltxchain.options import CHOICES
from ltxchain.placement.planner import Choices
from ltxchain.render.store import Manifest, Store


@dataclass(frozen=True)
class Settings:
    choices: Choices
    attention: list[str]  # kernels, the preferred one first
    compile: bool

    def record(self, store: Store, subject: str, keep: bool, seed: int) -> None:
        """`subject` identifies the model and the picture size that they were chosen for."""
        recorded = {**asdict(self.choices), "attention": self.attention, "compile": self.compile}
        earlier = store.manifest()
        store.write_manifest(Manifest(earlier.choices | {subject: recorded}, earlier.kept or keep, seed))

    @classmethod
    def recorded(cls, store: Store, subject: str) -> "Settings | None":
        match store.manifest().choices.get(subject):
            case None:
                return None
            case {
                "precision": precision,
                "piece_tokens": int() | None as piece_tokens,
                "piece_bytes": int(piece_bytes),
                "attention": [*attention],
                "compile": bool(compile),
            } if precision in CHOICES["precision"][1:]:
                return cls(Choices(precision, piece_tokens, piece_bytes), list(map(str, attention)), compile)
        warn(f"The choices recorded in {store.folder} are damaged, so they are made again.")
        return None
