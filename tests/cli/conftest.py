import sys

import pytest

from ltxchain import cli


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """Runs a command in this process, in a new folder. Gives its status, and what it wrote to stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LTXCHAIN_SERVER", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ltxchain", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0, *capfd.readouterr()

    return run
