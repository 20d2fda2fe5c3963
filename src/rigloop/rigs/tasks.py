"""Loads a task's class from its source, which a session keeps."""

import inspect
import linecache
import sys
import traceback
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import ModuleType

from rigloop.configs.experiment import split_task
from rigloop.configs.schema import Schema, read_text
from rigloop.core.declarations import declarations
from rigloop.core.errors import BadInput, suggest
from rigloop.core.task import Task


class TaskSource(Schema):
    place: str
    """A module's name, or the path that a file had."""
    name: str
    text: str

    @property
    def is_file(self) -> bool:
        return self.place.lower().endswith(".py")


def find_task(task: str) -> TaskSource:
    """The source of `module:Class`, or of a Python file with an optional `:Class`."""
    place, name = split_task(task)
    if place.lower().endswith(".py"):
        text = read_text(Path(place))
        module = _run_file(place, text)
    else:
        module = _import(place)
        text = inspect.getsource(module)
    tasks = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Task) and value is not Task
    }
    if name is None:
        own = [value for value in tasks.values() if value.__module__ == module.__name__]
        leaves = [each.__name__ for each in own if sum(issubclass(o, each) for o in own) == 1]
        if not leaves:
            raise BadInput(f"{place} defines no task. Add a class that derives from rigloop.Task.")
        if len(leaves) > 1:
            raise BadInput(f"{place} has several tasks. Name one, as in {place}:{leaves[0]}.")
        name = leaves[0]
    if name not in tasks:
        raise BadInput(f"{place} has no task '{name}'. {suggest(name, tasks)}")
    try:
        declarations(tasks[name])
    except (BadInput, NameError) as error:
        raise BadInput(f"{place}: {error}") from None
    return TaskSource(place=place, name=name, text=text)


def task_class(source: TaskSource) -> type[Task]:
    """A file's task comes from the kept text, so a later edit changes no session."""
    module = _run_file(source.place, source.text) if source.is_file else _import(source.place)
    found: type[Task] = getattr(module, source.name)
    return found


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except (ImportError, TypeError, ValueError) as error:
        raise BadInput(f"The task's module '{name}' cannot be imported: {error}.") from None


@cache
def _run_file(path: str, text: str) -> ModuleType:
    module = ModuleType(f"rigloop_task_{sha256((path + text).encode()).hexdigest()[:12]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    # Tracebacks then show this text, whatever is on disk by now.
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(text, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        told = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        raise BadInput(f"{path} cannot be loaded.\n{told}") from None
    return module
