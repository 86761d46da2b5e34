"""The command line. It holds no defaults and no validation: both live below it, once."""

from ltxchain.base.paths import working_folder
from ltxchain.cli.commands import app
from ltxchain.cli.terminal import plain_failures


def main() -> None:
    with plain_failures():
        working_folder()  # Without one, even importing torch fails.
        app(prog_name="ltxchain")
