"""The public calls name their arguments, and stay in step with the keys and options that are declared once."""

import inspect
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import ltxchain
from ltxchain.cli import flags
from ltxchain.model import block
from ltxchain.options import Options
from ltxchain.track.keys import ONE_SHOT
from tests.outputs import RED

SHOT = {*ONE_SHOT, "keyframes", "retakes", "scales"}


def arguments(function):
    return set(inspect.signature(function).parameters) - {"self", "unknown"}


def test_every_key_and_option_is_a_named_argument_and_a_flag():
    assert arguments(ltxchain.load) == Options.names() == set(flags.MODEL)
    assert arguments(ltxchain.Pipeline.txt2vid) >= SHOT
    assert arguments(ltxchain.Pipeline.plan) == SHOT | {"track", "output", "work", "draft", "shots"}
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
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "calls.py"]
    report = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1]).stdout
    assert [int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line] == [3, 4, 5, 6], report


def test_a_block_is_at_most_twelve_calls_below_the_public_one(tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(block, "table_rows", stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        ltxchain.txt2vid(RED, tmp_path / "a.mkv", model="demo", frames=1, progress=False)
    names = [frame.name for frame in traceback.extract_tb(stopped.tb)]
    assert len(names[names.index("txt2vid") : names.index("run_block") + 1]) <= 12, names
