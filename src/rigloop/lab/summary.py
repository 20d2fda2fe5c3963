"""What the lab needs to know of one stored session."""

import datetime
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rigloop.core.errors import BadInput
from rigloop.storage.amendments import corrected

if TYPE_CHECKING:
    from rigloop.storage.session import Session as Stored


class Session(msgspec.Struct, gc=False):
    """With its corrections applied."""

    folder: str
    subject: str
    experiment: str
    task: str
    rig: str
    started: datetime.datetime
    date: datetime.date
    """The animal's day: the start's local date, or a rehearsal's made-up one."""
    duration_s: float
    status: str
    simulated: bool
    context: dict[str, Any]
    settings: dict[str, Any]
    """Those that are single values, as the session began."""
    measures: dict[str, Any]
    variables: dict[str, Any]
    """The persistent ones, as the session left them."""
    rewards: dict[str, int]
    """Deliveries, by dispenser or valve."""
    rewards_ul: float | None
    """What all the valves gave. None on a rig that has no valve."""
    warnings: int
    excluded: bool
    accepted: bool
    amendments: list[str]

    @property
    def order(self) -> tuple[datetime.date, float, str]:
        return self.date, self.started.timestamp(), self.folder


def read_session(folder: Path) -> Session:
    from rigloop.storage.session import open_session  # A listing that is up to date needs no h5py.

    try:
        with open_session(folder) as stored:
            return summarise(stored)
    except (KeyError, TypeError, ValueError, OSError) as error:
        if isinstance(error, BadInput):
            raise
        raise BadInput(f"{folder} is damaged ({error!r}). Restore it from a backup.") from None


def summarise(stored: "Stored") -> Session:
    plan, folder = stored.plan, stored.path.parent
    now = corrected(folder, stored.subject, plan["context"], stored.measures)
    day = now.context.get("date")
    valves = [port for port, wire in plan["wiring"].items() if "volume_ul" in wire]
    volumes_ul = [now.measures.get(f"{port}_ul", 0.0) for port in valves]
    return Session(
        folder=str(folder),
        subject=now.subject,
        experiment=stored.experiment,
        task=plan["task_source"]["name"],
        rig=stored.rig,
        started=stored.started_at,
        date=datetime.date.fromisoformat(day) if day else stored.started_at.date(),
        duration_s=stored.duration_s,
        status=stored.status,
        simulated=stored.simulated,
        context=dict(now.context),
        settings={k: v for k, v in plan["settings"].items() if isinstance(v, str | int | float)},
        measures={name: _finite(value) for name, value in now.measures.items()},
        variables={k: v for k, v in stored.variables.items() if k in plan["persistent"]},
        rewards={port: each["earned"] + each["manual"] for port, each in stored.rewards.items()},
        rewards_ul=round(sum(volumes_ul), 6) if valves else None,
        warnings=len(stored.warnings),
        excluded=now.excluded,
        accepted=now.accepted,
        amendments=list(map(str, now.amendments)),
    )


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
