"""`rigloop relay`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="this PC's address on the lab's network, or 0.0.0.0; it needs `rigloop keys`",
    )
    parser.add_argument("--port", type=int, default=7473, help="for sessions; 0 takes a free one")
    parser.add_argument("--matlab-port", type=int, default=7472, help="as in the user function")


def run(args: Namespace) -> int:
    from rigloop.drivers.microscope.relay import Relay

    with Relay(args.matlab_port, args.port, args.host) as relay, suppress(KeyboardInterrupt):
        print(f"Listening for ScanImage on port {relay.matlab_port}.", file=sys.stderr)
        print(f'relay = "{relay.address}"', flush=True)
        while True:
            for sentence in relay.step():
                print(sentence, file=sys.stderr)
    print(f"Passed on {relay.frames} frames.", file=sys.stderr)
    return 0
