"""`rigloop report`"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from rigloop.analysis_offline.session_report import session_report
from rigloop.cli.session_options import add_session
from rigloop.monitor.terminal import shown
from rigloop.storage.session import open_session

TIMING = {"reaction": "input to output", "signal": "signal to output", "timer_lateness": "timers"}


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--json", action="store_true", help="print it as JSON")


def run(args: Namespace) -> int:
    print_report(args.session, as_json=args.json)
    return 0


def print_report(path: Path, *, as_json: bool = False) -> None:
    with open_session(path) as session:
        report = session_report(session)
    print(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))


def _lines(report: dict[str, Any]) -> list[str]:
    lines = [
        f"{report['subject']}, {report['experiment']}{', SIMULATED' * report['simulated']}",
        f"{report['status']} after {report['duration_s']:g} s. {report['reason']}",
        *(f"  {name:<26}{shown(value)}" for name, value in report["measures"].items()),
    ]
    for port, counts in report["rewards"].items():
        lines.append(f"  {port:<26}" + ", ".join(f"{n} {what}" for what, n in counts.items()))
    for key, label in TIMING.items():
        if (delays := report["timing"][key])["count"]:
            median, p99, worst = (1000 * delays[each] for each in ("median_s", "p99_s", "worst_s"))
            spread = f"median {median:.2f} ms, 99th percentile {p99:.2f} ms, worst {worst:.2f} ms"
            lines.append(f"  {label:<26}{spread}")
    return lines + [f"warning: {each}" for each in report["warnings"]]
