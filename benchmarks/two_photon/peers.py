"""Runs a peer in its own interpreter, on arrays that it is handed in a file.

Peers are never dependencies. Name their interpreters with --suite2p and --caiman, or with
SUITE2P_PYTHON and CAIMAN_PYTHON. scikit-image is looked for beside Suite2p.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np


class Peer:
    """Call it with a job of `peer_jobs.py` and arrays. Gives arrays, or None if it is absent."""

    def __init__(self, name, python):
        self.name, self.lacked = name, set()
        command = [python or sys.executable, str(Path(__file__).with_name("peer_jobs.py"))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)

    def __call__(self, job, **arrays):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "job.npz")
            np.savez(path, **arrays)
            print(job, path, file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline().strip()
            if answer.startswith("lacks "):
                self.lacked.add(answer.removeprefix("lacks "))
                return None
            if answer != "done":
                raise RuntimeError(f"{self.name} failed at {job}")
            with np.load(path) as results:
                return dict(results)


@contextmanager
def peers(description):
    """Suite2p's and CaImAn's interpreters. Says at the end which packages were lacking."""
    parser = argparse.ArgumentParser(description=description, epilog=__doc__)
    for name in ("suite2p", "caiman"):
        default = os.environ.get(f"{name.upper()}_PYTHON")
        parser.add_argument(f"--{name}", metavar="PYTHON", default=default)
    started = [Peer(*each) for each in vars(parser.parse_args()).items()]
    with started[0].process, started[1].process:
        yield started
    if lacked := sorted(set.union(*(peer.lacked for peer in started))):
        print(f"Not compared, as they are not installed: {', '.join(lacked)}. See --help.")
