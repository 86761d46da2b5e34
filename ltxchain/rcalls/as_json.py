"""Plain data as JSON for R. It imports nothing heavy, since the worker needs it before it has started R."""

import base64
import json


def as_json(data: object) -> bytes:
    """Bytes become base64."""
    return json.dumps(data, separators=(",", ":"), default=lambda content: base64.b64encode(content).decode()).encode()
