"""The public calls name their arguments, and stay in step with the keys and options that are declared once."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import ltxchain
from ltxchain.cli import flags
from ltxchain.options import Options
from ltxchain.request import JOB_OPTIONS
from ltxchain.script.schema import ONE_SHOT

SHOT = {*ONE_SHOT, "keyframes", "retakes", "scales", "cast"}


def arguments(function):
    return set(inspect.signature(function).parameters) - {"self", "unknown"}


def test_every_key_and_option_is_a_named_argument_and_a_flag():
    assert arguments(ltxchain.load) == Options.names() == set(flags.MODEL)
    assert arguments(ltxchain.Pipeline.txt2vid) >= SHOT
    assert arguments(ltxchain.Pipeline.plan) == SHOT | {
        "track",
        "output",
        "work",
        "draft",
        "shots",
        "upscale",
        *JOB_OPTIONS,
    }
    assert arguments(ltxchain.txt2vid) == arguments(ltxchain.Pipeline.txt2vid) | Options.names()
    assert arguments(ltxchain.plan) == arguments(ltxchain.Pipeline.plan) | Options.names()


@pytest.mark.slow
def test_a_type_checker_refuses_misspellings_and_unknown_choices(tmp_path):
    calls = [
        'ltxchain.txt2vid("a", "a.mp4", model="demo", precision="int8", seconds="1:30", lora=[("a", 0.5)]).frames + 1',
        'ltxchain.txt2vid("a", modle="demo")',
        'ltxchain.txt2vid("a", precision="int4")',
        "ltxchain.plan(secnods=5)",
        "ltxchain.Track(sede=1)",
    ]
    (tmp_path / "calls.py").write_text("\n".join(["import ltxchain", *calls]))
    command = [sys.executable, "-m", "mypy", tmp_path / "calls.py"]  # Any flag would miss the linter's cache.
    report = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1]).stdout
    errors = [line for line in report.splitlines() if "calls.py" in line and ": error:" in line]
    assert [int(line.split(":")[1]) for line in errors] == [3, 4, 5, 6], report
