"""The worker's pipes, and its wording. The rest of the bridge is tested from R, in r-package/tests."""

import ast
import pickle
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import ltxchain
from ltxchain import InputError
from ltxchain.base.remedies import Command, Install, Message, Setting
from ltxchain.options import Options
from ltxchain.rcalls.wording import in_r, vector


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
        "channel.wait_for_call()\nfor _ in range(5000): channel.stop_if_asked(); channel.record({'text': 'a\\nline'})"
    )
    with worker(tmp_path, code) as process:
        process.stdin.write(b"stop 2\ncall 1\n")
        assert process.wait(60) == 0
    assert (tmp_path / "1.events").read_text() == '{"text":"a\\nline"}\n' * 5000


@pytest.mark.parametrize(
    ("remedy", "in_the_shell", "for_r"),
    [
        (Setting("model", "demo"), "`--model demo`", '`model = "demo"`'),
        (Command("serve"), "`ltxchain serve`", "`ltxchain serve`"),
        (Setting("ic_lora"), "--ic-lora", "`ic_lora`"),
        (Setting("pin", False), "--no-pin", "`pin = FALSE`"),
        (Setting("size", "64x32", True), '--size 64x32 (in a script, size = "64x32")', '`size = "64x32"`'),
        (Command("pin", "a.toml", "/a b"), "`ltxchain pin a.toml --work '/a b'`", '`pin_seeds(track, work = "/a b")`'),
        (
            Install("storyboard"),
            "`pip install 'ltxchain[storyboard]'`",
            '`install_ltxchain(source, extras = "storyboard")`',
        ),
    ],
)
def test_an_error_carries_its_remedy_as_data_between_processes(remedy, in_the_shell, for_r):
    error = pickle.loads(pickle.dumps(InputError("'--lora.mp4' needs " + Message(remedy) + ".")))
    assert (error.remedies, str(error)) == ((remedy,), f"'--lora.mp4' needs {in_the_shell}.")
    assert in_r(str(error)) == f"'--lora.mp4' needs {for_r}."


def test_no_message_names_a_flag_in_words_alone():
    """R would show it as it stands."""
    package = Path(ltxchain.__file__).parent
    # A server and the studio are started in a shell. The last two write comments into scripts.
    shells_own = {"cli", "client", "server", "studio", "demo", "remedies.py", "tags.py", "text.py"}
    flag = re.compile(rf"--(no-)?({'|'.join(Options.names()).replace('_', '-')})\b|`ltxchain ")
    found = []
    for path in (path for path in package.rglob("*.py") if shells_own.isdisjoint(path.relative_to(package).parts)):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
        found += [(path.name, text) for text in texts if isinstance(text, str) and flag.search(text)]
    assert found == []


def test_vectors_are_shown_as_r_types_them():
    assert vector([1, 2, 3]) == "1:3"
    assert vector([True, None]) == "c(TRUE, NA)"
    assert vector([0.5] * 10**6) == "c(0.5, 0.5, 0.5, 0.5, 0.5, 0.5, ...)"
