"""Drives an engine by hand."""

from rigloop.core.declarations import make_task, port_types
from rigloop.core.engine import Engine
from rigloop.core.events import Event
from rigloop.core.outputs import Limits
from rigloop.core.ports import DigitalOut, Dispenser
from rigloop.core.time import ns, seconds

PELLET = Limits(min_interval_ns=ns(0.25), max_per_hour=600, pulse_ns=ns(0.05))


class Run:
    def __init__(self, task_class, limits=None, levels=None, seed=0, **settings):
        self.task = make_task(task_class, settings)
        defaults = {
            name: PELLET if issubclass(kind, Dispenser) else Limits()
            for name, kind in port_types(self.task).items()
            if issubclass(kind, DigitalOut | Dispenser)
        }
        self.engine = Engine(self.task, defaults | (limits or {}), seed)
        self.log = []
        self.feed(0, "start", "start", levels or {})

    def feed(self, time_s, kind, name, value=None, **more):
        self.log += self.engine.feed(Event(ns(time_s), kind, name, value, **more))
        return self

    def poke(self, on_s, off_s, name="poke"):
        return self.feed(on_s, "input", name, 1).feed(off_s, "input", name, 0)

    def until(self, time_s):
        self.log += self.engine.advance(ns(time_s))
        return self

    def rows(self, kind):
        return [(seconds(e.time_ns), e.name, e.value) for e in self.log if e.kind == kind]

    @property
    def states(self):
        return [(time_s, name) for time_s, name, _ in self.rows("state")]

    def levels(self, port):
        return [(time_s, value) for time_s, name, value in self.rows("output") if name == port]

    @property
    def reason(self):
        return self.rows("end")[0][2]
