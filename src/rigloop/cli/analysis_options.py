"""What the commands `fit`, `predict`, `compare` and `sequences` share."""

import argparse
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rigloop.analysis_offline.pages import Page
    from rigloop.analysis_offline.results import Results


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most:,}")
        return int(text)

    return number


def add_seed_and_out(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"for the tables and the page (analyses/{command})"
    )
    parser.add_argument(
        "--seed", type=whole_number(0, 2**64), default=0, metavar="N", help="fixes every draw (0)"
    )
    parser.set_defaults(command=command)


def out_folder(args: argparse.Namespace) -> Path:
    folder: Path = args.out or Path("analyses", args.command)
    return folder


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"warning: {note}", file=sys.stderr)


def save(args: argparse.Namespace, results: "Results", page: "Page") -> Path:
    """Writes the tables and the page, and returns the page's path."""
    results.write_tables(out_folder(args))
    return page.write(out_folder(args) / f"{args.command}.html")
