"""Another module, noting when its first step begins: python -m benchmarks.harness.first_step MODULE ...

The time, in seconds since the epoch, is written to the file that the variable below names.
"""

import os
import runpy
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ltxchain.model.denoiser import Denoiser

NOTE_VARIABLE = "LTXCHAIN_BENCHMARK_FIRST_STEP"

if __name__ == "__main__":
    note, denoise = Path(os.environ[NOTE_VARIABLE]), Denoiser.denoise

    def noting(denoiser: Denoiser, *arguments: Any, **keywords: Any) -> Any:
        if not note.exists():
            denoiser.device.fence()  # the weights' uploads are part of starting
            note.write_text(repr(time.time()))
        return denoise(denoiser, *arguments, **keywords)

    with patch.object(Denoiser, "denoise", noting):
        runpy.run_module(sys.argv.pop(1), run_name="__main__")
