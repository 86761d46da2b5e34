"""The manual's links lead somewhere, and its commands and its Python run."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from ltxchain import cli
from tests.support import recipes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/revising.md"])
def test_the_python_example_makes_its_video(page, tmp_path, monkeypatch):
    recipes.shorten(monkeypatch)
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec(example, {})
    assert (tmp_path / "ball.mp4").stat().st_size > 10_000


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a line of the manual in a folder that has the examples, and gives what it prints."""
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def run(line):
        monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        printed = capfd.readouterr()
        assert not stopped.value.code, printed.err
        return printed.out

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/memory.md"])
def test_plan_prints_what_the_page_shows(run, page):
    ((line, shown),) = re.findall(r"```console\n\$ (.*?)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert run(line) == shown


def test_the_readme_shows_its_example_script():
    assert (ROOT / "docs/examples/film.toml").read_text() in (ROOT / "README.md").read_text()
