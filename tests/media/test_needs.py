import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from ltxchain.media.needs import reading_bytes
from tests.support.media_files import write_clip

_PEAK = """
import re, sys
from fractions import Fraction
from pathlib import Path
from ltxchain.media.footage import read_footage
from ltxchain.media.images import check_image, read_image

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

before = status("VmRSS")
path = Path(sys.argv[1])
match sys.argv[2]:
    case "check": check_image(path)
    case "image": read_image(path, (64, 48))
    case "footage": read_footage(path, 1, Fraction(24), (64, 48), 16_000)
print(status("VmHWM") - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["image", "footage"])
def test_the_forecast_covers_the_peak_and_is_near_it(tmp_path, kind):
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8))
    if kind == "image":
        path = tmp_path / "a.jpg"
        grain.resize((3200, 2400)).save(path)
    else:
        # The forecast is for a decoder that holds 16 earlier frames, so the clip makes it hold them.
        frames = np.stack([grain.resize((1920, 1440))] * 18)
        path = write_clip(tmp_path / "a.mp4", frames, options={"preset": "ultrafast", "refs": "16"})
    peak = int(subprocess.run([sys.executable, "-c", _PEAK, path, kind], capture_output=True, check=True).stdout)
    assert peak < reading_bytes(path, kind) < 3 * peak


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_checking_a_photo_before_the_plan_takes_under_a_byte_a_pixel(tmp_path):
    path = tmp_path / "a.jpg"
    Image.new("RGB", (4000, 3000), "orange").save(path)
    peak = int(subprocess.run([sys.executable, "-c", _PEAK, path, "check"], capture_output=True, check=True).stdout)
    assert peak < 4000 * 3000
