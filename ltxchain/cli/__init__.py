"""The command line. It holds no defaults and no validation: both live below it, once."""

from ltxchain.cli.commands import app
from ltxchain.cli.terminal import plain_failures


def main() -> None:
    with plain_failures():
        app(prog_name="ltxchain")
