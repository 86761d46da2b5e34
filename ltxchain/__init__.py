"""Long, seamless video with sound from LTX-2, on one consumer GPU.

The names in `__all__` are the public surface. Every submodule is private.
"""

from importlib import import_module, metadata
from typing import TYPE_CHECKING

from ltxchain.base.errors import InputError, LtxchainError, LtxchainWarning, NotEnoughMemoryError

if TYPE_CHECKING:
    from ltxchain.api import cast_sheet, connect, load, pin, plan, txt2vid
    from ltxchain.client.remote import RemotePipeline
    from ltxchain.model.embeds import ConnectorEmbeds
    from ltxchain.output.result import Video
    from ltxchain.output.tags import info
    from ltxchain.pipeline.pipeline import Pipeline
    from ltxchain.pipeline.plan import Plan
    from ltxchain.storyboarding.draft import storyboard
    from ltxchain.track.track import Track
    from ltxchain.tuning.doctor import doctor

__version__ = metadata.version("ltxchain")
__all__ = [
    "ConnectorEmbeds",
    "InputError",
    "LtxchainError",
    "LtxchainWarning",
    "NotEnoughMemoryError",
    "Pipeline",
    "Plan",
    "RemotePipeline",
    "Track",
    "Video",
    "cast_sheet",
    "connect",
    "doctor",
    "info",
    "load",
    "pin",
    "plan",
    "storyboard",
    "txt2vid",
]

# Imported on first use, so that `ltxchain --help` does not wait for torch.
_HOMES = {
    "ConnectorEmbeds": "model.embeds",
    "Pipeline": "pipeline.pipeline",
    "Plan": "pipeline.plan",
    "RemotePipeline": "client.remote",
    "Track": "track.track",
    "Video": "output.result",
    "cast_sheet": "api",
    "connect": "api",
    "doctor": "tuning.doctor",
    "load": "api",
    "pin": "api",
    "plan": "api",
    "info": "output.tags",
    "storyboard": "storyboarding.draft",
    "txt2vid": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ltxchain' has no attribute {name!r}")
    return getattr(import_module(f"ltxchain.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
