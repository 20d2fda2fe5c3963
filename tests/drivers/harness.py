"""Builds boards from the words of a rig file, and runs one as the controller does."""

import threading
from contextlib import contextmanager

import numpy as np

from rigloop.configs.schema import validate
from rigloop.configs.wiring import WIRES
from rigloop.core.errors import DeviceError
from rigloop.drivers.board import Edge, Samples, Trouble
from rigloop.drivers.catalogue import find_driver
from rigloop.drivers.simulated import SimulatedBoard
from tests.drivers.pty_device import wait_for


def wire(kind, pin, **keys):
    return validate(WIRES[kind], {"kind": kind, "device": "board", "pin": pin, **keys}, "rig")


def make(driver, settings, **wires):
    board_class = find_driver(driver, "rig")
    return board_class("board", validate(board_class.Settings, settings, "rig"), wires)


class Running:
    """One thread reads, and another keeps the board alive."""

    def __init__(self, board):
        self.board = board
        self.levels = board.open()
        self.readings = []
        self.error = None
        self.feeding = True
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=job) for job in (self._read, self._keep_alive)]
        for thread in self._threads:
            thread.start()

    def stop(self):
        """Leaves the board open, as the death of the controller would."""
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def write(self, *arguments):
        with self._lock:
            self.board.write(*arguments)

    def edges(self, count=0):
        return self._once(count, lambda: [r for r in self.readings if isinstance(r, Edge)])

    def troubles(self, label="", count=0):
        def found():
            troubles = [r for r in self.readings if isinstance(r, Trouble)]
            return [trouble for trouble in troubles if trouble.label.startswith(label)]

        return self._once(count, found)

    def samples(self, port, count=1):
        """(values, times in ns), once there are that many."""

        def blocks():
            return [r for r in self.readings if isinstance(r, Samples) and r.port == port]

        wait_for(lambda: sum(len(block.values) for block in blocks()) >= count or self.error)
        assert not self.error
        values, times_ns = zip(*((b.values, b.times_ns) for b in blocks()), strict=True)
        return np.concatenate(values), np.concatenate(times_ns)

    def _once(self, count, found):
        wait_for(lambda: len(found()) >= count or self.error)
        assert not self.error
        return found()

    def _read(self):
        try:
            while not self._stop.is_set():
                self.readings += (readings := self.board.read())
                if not readings and isinstance(self.board, SimulatedBoard):
                    self._stop.wait(0.002)  # the twin never waits
        except Exception as error:
            self.error = error

    def _keep_alive(self):
        try:
            while not self._stop.wait(0.1):
                if self.feeding:
                    with self._lock:
                        self.board.keep_alive()
        except DeviceError as error:
            self.error = error


@contextmanager
def running(board):
    run = None
    try:
        run = Running(board)
        yield run
    finally:
        if run:
            run.stop()
        board.close()


def cut(stream, random):
    """The same items, in pieces of random lengths, some of them empty."""
    ends = sorted(random.randint(0, len(stream)) for _ in range(random.randint(0, 30)))
    return [stream[start:end] for start, end in zip([0, *ends], [*ends, len(stream)], strict=True)]
