"""`rigloop align A.csv B.csv`"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rigloop.analysis_online.alignment import Floats, align
from rigloop.core.errors import BadInput
from rigloop.storage.tables import read_column

HEADINGS = ("time", "times", "timestamp", "pulse_time_s", "sync_time_s", "seconds")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A.csv", type=Path, help="pulse times, in seconds")
    parser.add_argument("b", metavar="B.csv", type=Path, help="the same pulses on another clock")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> int:
    a, b = _pulse_times(args.a), _pulse_times(args.b)
    try:
        found = align(a, b)
    except BadInput as error:
        raise BadInput(f"A is {args.a} and B is {args.b}. {error}") from None
    if args.json:
        keys = ("matched", "rate", "offset_s", "rms_error_s", "tolerance_s")
        unmatched = {"unmatched_a": len(a) - found.matched, "unmatched_b": len(b) - found.matched}
        print(json.dumps({key: getattr(found, key) for key in keys} | unmatched))
        return 0
    print("B = rate * A + offset_s")
    print(f"matched      {found.matched} (of {len(a)} pulses in A and {len(b)} in B)")
    print(f"rate         {found.rate:.15g}")
    print(f"offset_s     {found.offset_s:.6f}")
    print(f"rms_error_s  {found.rms_error_s:.6f}")
    return 0


def _pulse_times(path: Path) -> Floats:
    return read_column(path, "time_s", HEADINGS).numbers("time_s")
