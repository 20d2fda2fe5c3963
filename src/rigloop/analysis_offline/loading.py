"""A finished session as data frames."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np
import pandas as pd

from rigloop.analysis_offline.report.summary import session_report
from rigloop.core.errors import BadInput, suggest
from rigloop.storage.digest import as_text
from rigloop.storage.session import Session, open_session


@dataclass(frozen=True, eq=False)
class LoadedSession:
    """The facts have their corrections applied. A table is read when it is asked for."""

    subject: str
    experiment: str
    status: str
    simulated: bool
    excluded: bool
    started_at: datetime
    duration_s: float
    tables: tuple[str, ...]
    """The names that `session[name]` takes."""
    path: Path = field(repr=False)
    measures: dict[str, Any] = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    variables: dict[str, Any] = field(repr=False)
    rewards: dict[str, dict[str, int]] = field(repr=False)
    context: dict[str, Any] = field(repr=False)
    timing: dict[str, Any] = field(repr=False)
    warnings: list[str] = field(repr=False)
    corrections: list[str] = field(repr=False)

    @cached_property
    def events(self) -> pd.DataFrame:
        """time_s, kind, name, trial, and `value` for a number or `text` for anything else."""
        return self["events"]

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self["trials"]

    @cached_property
    def running(self) -> pd.DataFrame:
        return self["running"]

    def __contains__(self, name: object) -> bool:
        return name in self.tables

    def __getitem__(self, name: str) -> pd.DataFrame:
        """A table such as "imaging/cells", or a matrix such as "imaging/dff" indexed by time."""
        if name not in self.tables:
            raise BadInput(f"{self.path} has no table '{name}'. {suggest(name, self.tables)}")
        with open_session(self.path) as session:
            if name == "events":
                return _events(session.file[name])
            if isinstance(session.file[name], h5py.Dataset):
                return _matrix(session, name)
            columns = {
                key: np.where(column == "", np.array(None), column)
                if column.dtype.kind == "O"
                else column
                for key, column in session.table(name).items()
            }
        return pd.DataFrame(columns)


def load(path: str | PathLike[str]) -> LoadedSession:
    """`path` is a session's folder or its file. No file is left open."""
    with open_session(Path(path)) as session:
        facts: dict[str, Any] = session_report(session) | {
            "path": session.path.resolve(),
            "started_at": session.started_at,
            "tables": _tables(session.file),
        }
    return LoadedSession(**{each.name: facts[each.name] for each in fields(LoadedSession)})


def _tables(file: h5py.File) -> tuple[str, ...]:
    names: dict[str, None] = {}

    def note(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset) and node.ndim in (1, 2):
            names[name if node.ndim == 2 else name.rpartition("/")[0]] = None

    file.visititems(note)
    return tuple(sorted(names))


def _events(group: h5py.Group) -> pd.DataFrame:
    values, trials, encoded = group["value"][:], group["trial"][:], group["json"][:]
    texts = np.full(len(values), None)
    rows = np.flatnonzero(np.isnan(values) & (encoded != b"null"))
    texts[rows] = [as_text(msgspec.json.decode(each)) for each in encoded[rows]]
    return pd.DataFrame(
        {
            "time_s": group["time_s"][:],
            "kind": group["kind"].asstr()[:],
            "name": group["name"].asstr()[:],
            "value": values,
            "text": texts,
            "trial": pd.arrays.IntegerArray(trials, trials < 0),
        }
    )


def _matrix(session: Session, name: str) -> pd.DataFrame:
    matrix = session.file[name]
    for parent in (matrix.parent, matrix.parent.parent):
        if "time_s" in parent and len(parent["time_s"]) == len(matrix):
            return pd.DataFrame(matrix[:], pd.Index(parent["time_s"][:], name="time_s"), copy=False)
    return pd.DataFrame(matrix[:], copy=False)
