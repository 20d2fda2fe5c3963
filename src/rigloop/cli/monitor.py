"""`rigloop monitor`"""

import os
import sys
import threading
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rigloop.cli.lab_options import add_lab
from rigloop.core.errors import BadInput
from rigloop.monitor.access import Access
from rigloop.monitor.launch import PORT, Options, monitor
from rigloop.rigs.system import on_stop_request


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, metavar="N", help=f"{PORT} if it is free; 0 for any")
    parser.add_argument("--host", default="127.0.0.1", help="beyond loopback, set RIGLOOP_TOKEN")
    parser.add_argument(
        "--files", type=Path, default=Path(), metavar="DIR", help="the rig and experiment files (.)"
    )
    add_lab(parser)
    parser.add_argument(
        "--share",
        nargs="?",
        const="0.0.0.0",
        metavar="IP:PORT",
        help="let monitors that have the lab's key watch and control this PC",
    )
    parser.add_argument(
        "--pc", action="append", default=[], metavar="HOST[:PORT]", help="watch a PC that shares"
    )
    parser.add_argument(
        "--webhook", metavar="URL", help="post alerts here (or set RIGLOOP_WEBHOOK)"
    )
    parser.add_argument(
        "--no-response-min",
        type=float,
        default=3,
        metavar="MINUTES",
        help="alert when an animal has done nothing for this long (3)",
    )


def run(args: Namespace) -> int:
    if not args.files.is_dir():
        raise BadInput(f"There is no folder {args.files}. Give --files the lab's folder.")
    if not args.no_response_min > 0:
        raise BadInput("--no-response-min must be above 0. Give inf for no such alert.")
    options = Options(
        folder=args.files,
        out=args.out,
        port=args.port,
        access=Access.checked(args.host, os.environ.get("RIGLOOP_TOKEN")),
        share=args.share,
        pcs=tuple(args.pc),
        webhook=args.webhook or os.environ.get("RIGLOOP_WEBHOOK"),
        quiet_s=args.no_response_min * 60,
    )
    stop = threading.Event()
    with on_stop_request(stop.set), monitor(options) as running:
        print(running.url, flush=True)
        if running.shared_at:
            print(f"Shared at {running.shared_at} with holders of the lab's key.", file=sys.stderr)
        print("Ctrl-C closes the monitor. Sessions go on without it.", file=sys.stderr, flush=True)
        while not stop.wait(0.2):  # On Windows an endless wait would not hear Ctrl-C.
            pass
    return 0
