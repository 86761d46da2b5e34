"""Train the demo model: `python -m ltxchain.demo WORK`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ltxchain.demo import recipe
from ltxchain.demo.export import export


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m ltxchain.demo", description="Train the demo model.")
    parser.add_argument("work", type=Path, help="folder for progress; the model is written to WORK/weights")
    parser.add_argument("--stage", action="append", choices=list(recipe.STAGES), help="train only this stage")
    parser.add_argument("--steps", type=int, help="steps for each stage, in place of the recipe's")
    options = parser.parse_args(arguments)
    if options.steps is not None and options.steps < 1:
        parser.error("--steps must be at least 1")

    for name in options.stage or recipe.STAGES:
        if not recipe.finished(name, options.work):
            recipe.train(name, options.work, options.steps)
    if waiting := [name for name in recipe.STAGES if not recipe.finished(name, options.work)]:
        print(f"Still to train: {', '.join(waiting)}")
    else:
        export(options.work, options.work / "weights")
        print(f"Wrote {options.work / 'weights'}")


if __name__ == "__main__":
    main()
