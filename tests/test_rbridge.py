"""The worker's pipes. The rest of the bridge is tested from R, in r-package/tests."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def worker(code):
    program = f"from ltxchain.rbridge.channel import Channel\nchannel = Channel()\n{code}"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        try:
            yield process
        finally:
            process.kill()


def test_what_libraries_print_misses_the_channel():
    with worker("import os; os.write(1, b'noise'); channel.report('one\\ntwo', 0, 0)") as process:
        assert process.stdout.read() == b"progress\t0\t0\tone\nprogress\t0\t0\ttwo\n"
        assert process.stderr.read() == b"noise"


def test_a_stop_that_a_download_thread_notices_reaches_the_call():
    code = """
import threading, time
def download():
    while True:
        channel.report("Downloading", 1, 2)
        time.sleep(0.01)
try:
    threading.Thread(target=download, daemon=True).start()
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    channel.send("stopped")
"""
    with worker(code) as process:
        assert process.stdout.readline().startswith(b"progress")
        process.stdin.write(b"stop\n")
        assert b"stopped\n" in process.stdout.read()
