"""The class that every task derives from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from rigloop.core.parts import Part
from rigloop.core.ports import Port
from rigloop.core.rules import Rules
from rigloop.core.time import seconds

if TYPE_CHECKING:
    from numpy.random import Generator

    from rigloop.core.engine import Engine
    from rigloop.core.stimuli import Stimulus
    from rigloop.core.watches import Watch

T = TypeVar("T")


@dataclass(frozen=True)
class Variable:
    initial: Any
    persistent: bool


def variable(initial: T, *, persistent: bool = False) -> T:
    """Declare a value that the task changes and that is logged each time: `level = variable(1)`.

    A persistent one starts where the subject's last good session left it.
    """
    return cast(T, Variable(initial, persistent))


class Measure(property):
    pass


def measure(function: Callable[[Any], float | None]) -> Measure:
    """Mark a method as a measure, logged as it changes. None or a division by zero is missing."""
    return Measure(function)


class Task:
    """A state machine. Annotated ports are its wiring, plain fields its settings."""

    duration_s: float = 24 * 3600.0
    """The session ends here at the latest."""

    analyses: ClassVar[Sequence[Callable[[], Part]]] = ()
    """Online analyses that hear this task's events, in a process of their own."""

    rng: "Generator"
    """The only randomness, so that a session can be replayed."""

    trial_number: int = 0
    """How many trials have been started."""

    _engine: "Engine"

    @property
    def now_s(self) -> float:
        """Seconds since the session's start. In a timer's action, the moment that was due."""
        return seconds(self._engine.timeline.now_ns)

    def start_trial(self, **values: Any) -> None:
        """Begin a trial, ending any that is open, and record `values` in it."""
        self._engine.trials.start()
        vars(self)["trial_number"] = self._engine.trials.count
        self._engine.trials.record(values)

    def record(self, **values: Any) -> None:
        """Fill columns of the latest trial's row: `self.record(choice="left", correct=True)`."""
        self._engine.trials.record(values)

    def end_trial(self, **values: Any) -> None:
        """Record `values` and end the open trial. One that a stop interrupts is `cut_off`."""
        self._engine.trials.record(values)
        self._engine.trials.stop()

    def meanwhile(self, rules: Rules) -> "Watch":
        """Keep these rules through every state, until the result's `cancel()`."""
        return self._engine.meanwhile(rules)

    def finish(self) -> None:
        """End the session as complete, once the pulses and rewards already asked for are given."""
        self._engine.finish()

    def port(self, name: str) -> Any:
        """A port by its name, for those of `extra_ports`."""
        return self._engine.ports[name]

    # Override these as needed. The first four run before the session, and see only the settings.

    def check_settings(self) -> None:
        """Raise ValueError, with the cause and the fix, for settings that make no sense."""

    def extra_ports(self) -> Mapping[str, type[Port]]:
        """Ports that depend on the settings."""
        return {}

    def stimuli(self) -> "Sequence[Stimulus]":
        """What the screen should check and prepare ahead."""
        return ()

    def expected_duration_s(self) -> float:
        """For the time left and the disk space needed."""
        return self.duration_s

    def on_start(self) -> None:
        """Runs at time 0, before the first state."""

    def on_end(self) -> None:
        """Runs last, unless the task itself failed. It can record, but outputs no longer change."""

    if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

        def __setattr__(self, name, value):
            if engine := self.__dict__.get("_engine"):
                engine.assigning(name, value)
            object.__setattr__(self, name, value)
