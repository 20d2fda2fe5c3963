"""`rigloop replay`"""

import sys
from argparse import Namespace
from contextlib import redirect_stdout

from rigloop.cli.session_options import add_session
from rigloop.core.errors import RigloopError
from rigloop.rigs.replay import replay
from rigloop.storage.session import open_session

add_arguments = add_session


def run(args: Namespace) -> int:
    with open_session(args.session) as session, redirect_stdout(sys.stderr):
        result = replay(session)
    if result.difference:
        raise RigloopError(
            f"The replay differs after {result.decisions} decisions: {result.difference}.\n"
            "A task repeats only if it takes time from self.now_s and chance from self.rng, and "
            "the files that it imports are unchanged."
        )
    print(f"All {result.decisions} decisions match.")
    return 0
