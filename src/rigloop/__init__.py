"""Closed-loop experiments on mouse rigs. This is all that a task file needs to import."""

from rigloop.core.ports import Aversive, DigitalIn, DigitalOut, Dispenser, Signal, Valve
from rigloop.core.rules import Rules, after, at, every, state, stay, when
from rigloop.core.screen import Screen
from rigloop.core.stimuli import Bar, Dark, Grating, Grey, Movie
from rigloop.core.task import Task, measure, variable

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
    "measure",
    "state",
    "stay",
    "variable",
    "when",
]
