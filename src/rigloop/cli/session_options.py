"""The arguments that several commands share."""

from argparse import ArgumentParser
from pathlib import Path


def add_experiment(parser: ArgumentParser) -> None:
    parser.add_argument(
        "experiment", help="a shipped name (see `rigloop list`), a TOML file or a Python task file"
    )
    parser.add_argument("--rig", help="a rig file, or a shipped rig's name")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a setting; the value is written as in TOML",
    )


def add_session(parser: ArgumentParser) -> None:
    parser.add_argument("session", type=Path, help="a session's folder or its session.h5")
