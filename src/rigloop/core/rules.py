"""States, and the rules that a state returns: when to leave it, and what to do meanwhile."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, NoReturn, Self, TypeAlias, overload

from msgspec import Struct

from rigloop.core.errors import TaskError
from rigloop.core.time import NEVER, SECOND, ns


class Target:
    """A state of a running task: `self.cue`, or with arguments `self.cue(side)`."""

    __slots__ = ("args", "function", "kwargs", "name", "task")

    def __init__(
        self, name: str, function: Callable[..., Any], task: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        self.name, self.function, self.task = name, function, task
        self.args, self.kwargs = args, kwargs

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.task._engine.state_called(
            Target(self.name, self.function, self.task, *args, **kwargs)
        )

    def run(self) -> Any:
        return self.function(self.task, *self.args, **self.kwargs)


class State:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = function.__name__
        self.__doc__ = function.__doc__

    @overload
    def __get__(self, task: None, owner: type) -> Self: ...
    @overload
    def __get__(self, task: object, owner: type) -> Target: ...
    def __get__(self, task: object, owner: type) -> Self | Target:
        return self if task is None else Target(self.name, self.function, task)


def state(function: Callable[..., Any]) -> State:
    """Mark a method as a state. It runs on entry, and returns its rules or the next state."""
    return State(function)


def _refuse_truth(_: object) -> NoReturn:
    raise TaskError("Join rules and conditions with `|`, not with `or`, `and` or `if`.")


@dataclass(frozen=True, slots=True)
class Change:
    """A condition that is met at a moment: an edge, a flip, a signal's new value."""

    keys: frozenset[tuple[str, object]]
    """(port, what) pairs, any of which meets it."""

    def __or__(self, other: "Change") -> "Change":
        if not isinstance(other, Change):
            raise TaskError("`|` joins two edges, or two whole rules: when(…) | after(…).")
        return Change(self.keys | other.keys)

    __bool__ = _refuse_truth


@dataclass(frozen=True, slots=True)
class Threshold:
    """A condition on a signal. It is met on entry if true, and then each time it becomes true."""

    port: str
    holds: Callable[[], bool]

    def __bool__(self) -> bool:
        return self.holds()


Action: TypeAlias = Callable[[], Any]
"""A state to go to, or a plain method: a reaction, which stays put unless it returns a state."""


class Timing(Struct, frozen=True):
    time_ns: int
    from_now: bool
    repeats: bool = False


class Rules:
    """What a state returns. Join rules with `|`; on a tie, the first wins."""

    __slots__ = ("pairs",)

    def __init__(self, *pairs: tuple[Change | Threshold | Timing, Action]) -> None:
        self.pairs = pairs

    def __or__(self, other: "Rules") -> "Rules":
        if not isinstance(other, Rules):
            raise TaskError(f"`|` joins rules such as when(…) and after(…), not {describe(other)}.")
        return Rules(*self.pairs, *other.pairs)

    __bool__ = _refuse_truth


def when(condition: Change | Threshold, action: Action) -> Rules:
    """On `self.poke.onset`, `self.speed.above(1.0)` and the like."""
    if not isinstance(condition, (Change, Threshold)):
        raise TaskError(
            "when() needs a condition such as self.poke.onset or self.speed.above(1.0), "
            f"not {describe(condition)}."
        )
    return Rules((condition, _checked(action)))


def after(delay_s: float, action: Action) -> Rules:
    """Once, `delay_s` from now."""
    return Rules((Timing(span_ns(delay_s, "after()"), from_now=True), _checked(action)))


def at(time_s: float, action: Action) -> Rules:
    """Once, `time_s` after the session's start; at once if that has passed."""
    return Rules((Timing(span_ns(time_s, "at()"), from_now=False), _checked(action)))


def every(period_s: float, action: Action) -> Rules:
    """Again and again, first `period_s` from now."""
    period_ns = span_ns(period_s, "every()", zero=False)
    return Rules((Timing(period_ns, from_now=True, repeats=True), _checked(action)))


def stay() -> Rules:
    """No way out, but for the session's end or a rule set with `meanwhile`."""
    return Rules()


def span_ns(time_s: float, where: str, *, zero: bool = True) -> int:
    """A time that task code gave, checked. Infinity is never."""
    if not isinstance(time_s, (float, int, Real)) or not 0 <= time_s <= inf:
        raise TaskError(f"{where} needs a time in seconds, 0 or more, not {describe(time_s)}.")
    time_ns = ns(float(time_s)) if time_s < NEVER / SECOND else NEVER
    if not zero and time_ns == 0:
        raise TaskError(f"{where} needs a time above 0 s.")
    return time_ns


def describe(value: object) -> str:
    return f"the state '{value.name}'" if isinstance(value, Target) else f"{value!r:.60}"


def _checked(action: Action) -> Action:
    if not callable(action):
        raise TaskError(
            f"A rule leads to a state or a method, not to {describe(action)}. "
            "Write self.name, with no quotes or brackets."
        )
    return action
