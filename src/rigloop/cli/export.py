"""`rigloop export`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rigloop.analysis_offline.session_report import session_report
from rigloop.cli.session_options import add_session
from rigloop.storage.csv_export import export_csv
from rigloop.storage.session import open_session


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    form = parser.add_mutually_exclusive_group(required=True)
    form.add_argument("--csv", type=Path, metavar="DIR", help="write the tables into this folder")


def run(args: Namespace) -> int:
    with open_session(args.session) as session:
        export_csv(session, args.csv, session_report(session))
    print(args.csv)
    return 0
