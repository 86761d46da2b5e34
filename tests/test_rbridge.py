"""The worker's pipes, and its wording. The rest of the bridge is tested from R, in r-package/tests."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from ltxchain.rbridge.wording import in_r, vector


@contextmanager
def worker(folder, code, before=""):
    start = "from pathlib import Path\nfrom ltxchain.rbridge.channel import Channel\nchannel = Channel(Path())"
    command = [sys.executable, "-c", f"{before}\n{start}\n{code}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        try:
            yield process
        finally:
            process.kill()


def test_what_libraries_print_misses_the_channel(tmp_path):
    with worker(tmp_path, "import os; os.write(1, b'noise'); channel.send('ready')") as process:
        assert process.stdout.read() == b"ready\n"
        assert process.stderr.read() == b"noise"


def test_a_stop_that_a_download_thread_notices_reaches_the_call(tmp_path):
    code = """
import threading, time
def download():
    while True:
        channel.stop_if_asked()
        time.sleep(0.01)
try:
    channel.wait_for_call()
    threading.Thread(target=download, daemon=True).start()
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    channel.send("stopped")
"""
    in_background = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"  # as a shell's & leaves it
    with worker(tmp_path, code, in_background) as process:
        process.stdin.write(b"call 1\nstop 1\n")
        assert process.stdout.readline() == b"stopped\n"


def test_a_call_goes_on_while_r_reads_nothing_and_another_is_stopped(tmp_path):
    code = (
        "channel.wait_for_call()\nfor _ in range(5000): channel.stop_if_asked(); channel.record('notice', 'a\\tline')"
    )
    with worker(tmp_path, code) as process:
        process.stdin.write(b"stop 2\ncall 1\n")
        assert process.wait(60) == 0
    assert (tmp_path / "1.events").read_text() == "notice\ta line\n" * 5000


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ('Try `--model demo` (model="demo"), or `--device cpu`.', 'Try `model = "demo"`, or `device = "cpu"`.'),
        (
            "give one as --ic-lora (ic_lora in Python and R), or use --no-pin.",
            "give one as `ic_lora`, or use `pin = FALSE`.",
        ),
        ('match it with --size 64x32 (in a script, size = "64x32")', 'match it with `size = "64x32"`'),
        (
            "the shot's pin must be true or false, not 'true or false'",
            "the shot's pin must be TRUE or FALSE, not 'true or false'",
        ),
        ("run `ltxchain pin SCRIPT --work '/a b'`.", 'run `pin_seeds(track, work = "/a b")`.'),
        ("run `pip install 'ltxchain[storyboard]'`", 'run `install_ltxchain(source, extras = "storyboard")`'),
        ("'/films/--lora.mp4' needs `hf auth login --force`", "'/films/--lora.mp4' needs `hf auth login --force`"),
    ],
)
def test_remedies_are_reworded_and_quoted_text_is_not(message, reworded):
    assert in_r(message) == reworded


def test_vectors_are_shown_as_r_types_them():
    assert vector([1, 2, 3]) == "1:3"
    assert vector([True, None]) == "c(TRUE, NA)"
    assert vector([0.5] * 10**6) == "c(0.5, 0.5, 0.5, 0.5, 0.5, 0.5, ...)"
