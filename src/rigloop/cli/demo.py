"""`rigloop demo`"""

import os
import sys
import threading
import time
import webbrowser
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from rigloop.cli.lab_options import add_lab
from rigloop.cli.report import print_report
from rigloop.core.errors import BadInput, RigloopError
from rigloop.lab.launch import Started
from rigloop.monitor.demo import demo_sessions
from rigloop.monitor.launch import Options, monitor
from rigloop.monitor.watching import watch
from rigloop.rigs.system import on_stop_request
from rigloop.stream.control import send_command
from rigloop.stream.registry import Entry, running_sessions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--duration-s", type=float, default=60, metavar="S", help="how long it runs (60)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    add_lab(parser)


def run(args: Namespace) -> int:
    if not 1 <= args.duration_s <= 3600:
        raise BadInput("--duration-s must be from 1 to 3600.")
    with monitor(Options(out=args.out)) as running:
        print(f"The monitor is at {running.url}", flush=True)
        print("Starting a simulated hole-box and imaging rig. Ctrl-C stops.", file=sys.stderr)
        if not args.no_browser and _has_a_desktop():
            threading.Thread(target=webbrowser.open, args=[running.url], daemon=True).start()
        sessions = _run_sessions(args.duration_s, args.out)
    for session in sessions:
        if session.folder:
            print()
            print_report(Path(session.folder))
            print(session.folder)
    if errors := [f"{each.subject}: {error}" for each in sessions if (error := each.wait())]:
        raise RigloopError(" ".join(errors))
    return 0


def _run_sessions(duration_s: float, out: Path) -> list[Started]:
    others, commands = {entry.id for entry in running_sessions()}, demo_sessions(duration_s)

    def ours() -> list[Entry]:
        return [e for e in running_sessions() if e.subject in commands and e.id not in others]

    def newly_shown() -> list[Entry]:
        new = [entry for entry in ours() if entry.id not in shown]
        shown.update(entry.id for entry in new)
        return new

    shown: set[str] = set()
    stop = threading.Event()
    with on_stop_request(stop.set), ThreadPoolExecutor() as threads:
        sessions = [
            Started(subject, [*words, f"--subject={subject}", f"--out={out}"], detached=True)
            for subject, words in commands.items()
        ]
        ends = [threads.submit(each.wait) for each in sessions]
        threads.submit(_stop_when_asked, stop, ends, ours)
        while not all(end.done() for end in ends):
            if any(entry.id not in shown for entry in ours()):
                watch(newly_shown, Console(stderr=True))
            time.sleep(0.1)
    return sessions


def _stop_when_asked(
    stop: threading.Event, ends: Sequence[Future[str | None]], find: Callable[[], list[Entry]]
) -> None:
    """A session that is still starting is stopped as soon as it can be."""
    while not all(end.done() for end in ends):
        for entry in find() if stop.is_set() else ():
            with suppress(RigloopError):
                send_command(entry, "stop", timeout_s=0.5)
        time.sleep(0.1)


def _has_a_desktop() -> bool:
    if not sys.stdout.isatty() or "SSH_CONNECTION" in os.environ:
        return False
    displays = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform in ("win32", "darwin") or bool(displays)
