"""Closed-loop experiments on mouse rigs. This is all that a task file needs to import."""

from typing import TYPE_CHECKING

from rigloop.core.ports import Aversive, DigitalIn, DigitalOut, Dispenser, Signal, Valve
from rigloop.core.rules import Rules, after, at, every, state, stay, when
from rigloop.core.screen import Screen
from rigloop.core.stimuli import Bar, Dark, Grating, Grey, Movie
from rigloop.core.task import Task, measure, variable

if TYPE_CHECKING:
    from os import PathLike

    from rigloop.analysis_offline.loading import LoadedSession

__all__ = [
    "Aversive",
    "Bar",
    "Dark",
    "DigitalIn",
    "DigitalOut",
    "Dispenser",
    "Grating",
    "Grey",
    "Movie",
    "Rules",
    "Screen",
    "Signal",
    "Task",
    "Valve",
    "after",
    "at",
    "every",
    "load",
    "measure",
    "state",
    "stay",
    "variable",
    "when",
]


def load(path: "str | PathLike[str]") -> "LoadedSession":
    """A finished session's facts, and its tables as data frames. Give its folder or its file."""
    from rigloop.analysis_offline import loading  # A running session never imports pandas.

    return loading.load(path)
