"""The command line. It holds no defaults and no validation: both live below it, once."""

from ltxchain.cli.commands import app
from ltxchain.cli.terminal import plain_failures
from ltxchain.paths import working_folder


def main() -> None:
    with plain_failures():
        working_folder()  # Without one, even importing torch fails.
        app(prog_name="ltxchain")
