"""What a task's class declares: its states, ports, settings, variables and measures."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from inspect import get_annotations, isfunction
from typing import Any, ClassVar, TypeVar, cast, get_args, get_origin

from rigloop.core.errors import BadInput
from rigloop.core.ports import GroupOf, Port
from rigloop.core.rules import State
from rigloop.core.task import Measure, Task, Variable

R = TypeVar("R")
T = TypeVar("T", bound=Task)

REQUIRED: Any = ...
"""The default of a setting that has none."""
_ASKED_OF_A_TASK = (
    *("check_settings", "extra_ports", "stimuli", "expected_duration_s"),
    *("on_start", "on_end", "rng"),
)


@dataclass(frozen=True)
class Setting:
    annotation: Any
    default: Any


@dataclass(frozen=True)
class Declarations:
    states: dict[str, State]
    """The first is where the task starts. Inherited states come first."""
    ports: dict[str, type[Port]]
    groups: dict[str, GroupOf]
    settings: dict[str, Setting]
    variables: dict[str, Variable]
    measures: dict[str, Measure]


def once_per_class(function: Callable[[type[Task]], R]) -> Callable[[type[Task]], R]:
    """`functools.cache`, whose own type does not admit a class as the key."""
    return cast("Callable[[type[Task]], R]", cache(function))


@once_per_class
def declarations(task_class: type[Task]) -> Declarations:
    found = Declarations({}, {}, {}, {}, {}, {})
    hints: dict[str, Any] = {"duration_s": float, "analyses": ClassVar}
    values: dict[str, Any] = {"duration_s": Task.duration_s}
    for owner in reversed(task_class.__mro__):
        if owner not in (Task, object):
            hints |= get_annotations(owner, eval_str=True)
            values |= vars(owner)
    for name in {**values, **hints}:
        if name in _ASKED_OF_A_TASK and not isfunction(values.get(name)):
            raise BadInput(f"Every task has a '{name}' of its own. Use another name.")
        _sort(found, name, hints.get(name), values.get(name, REQUIRED))
    if not found.states:
        raise BadInput(f"{task_class.__name__} has no state. Mark a method with @state.")
    return found


def _sort(found: Declarations, name: str, hint: Any, value: Any) -> None:
    if isinstance(value, State):
        if _is_port(hint):
            raise BadInput(f"'{name}' is the name of both a state and a port. Rename one.")
        found.states[name] = value
    elif name.startswith("_") or ClassVar in (hint, get_origin(hint)):
        return
    elif isinstance(value, Measure):
        found.measures[name] = value
    elif isinstance(value, Variable):
        found.variables[name] = value
    elif isinstance(value, GroupOf):
        found.groups[name] = value
    elif _is_port(hint):
        found.ports[name] = hint
    elif _is_port(value):
        raise BadInput(f"Declare the port with a colon: `{name}: {value.__name__}`.")
    elif member := next(filter(_is_port, get_args(hint)), None):
        raise BadInput(f"Declare a group with its size: `{name} = {member.__name__}.group(5)`.")
    elif hint is not None:
        found.settings[name] = Setting(hint, value)
    elif isinstance(value, bool | int | float | str | list | tuple | dict) and not name.isupper():
        # `pause_s = 10` should take 2.5 too.
        found.settings[name] = Setting(int | float if type(value) is int else type(value), value)


def _is_port(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Port)


def make_task(
    task_class: type[T],
    settings: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
) -> T:
    """A task with these (already validated) settings and starting values, not yet running."""
    declared = declarations(task_class)
    values = {name: each.default for name, each in declared.settings.items()}
    values |= {name: each.initial for name, each in declared.variables.items()}
    task = task_class.__new__(task_class)
    vars(task).update(deepcopy({**values, **(settings or {}), **(variables or {})}))
    try:
        task_class.__init__(task)
    except Exception as error:
        fix = "A task needs no __init__ and no @dataclass: use fields and on_start."
        raise BadInput(f"{task_class.__name__} cannot be made ({error!r}). {fix}") from None
    return task


def port_types(task: Task) -> dict[str, type[Port]]:
    """Every port that the task needs, with a group's members named `holes[0]` and so on."""
    declared = declarations(type(task))
    members = {
        member: group.port_type
        for name, group in declared.groups.items()
        for member in group.names(name)
    }
    return {**declared.ports, **members, **task.extra_ports()}
