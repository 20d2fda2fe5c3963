"""What an animal has been given to eat and drink in its sessions."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from rigloop.lab.summary import Session


class Rewards(NamedTuple):
    deliveries: dict[str, int]
    """By dispenser or valve."""
    volume_ul: float | None
    """From all the valves. None if there were none."""

    def __str__(self) -> str:
        counts = [f"{count} {port}" for port, count in self.deliveries.items()]
        return ", ".join(counts if self.volume_ul is None else [*counts, f"{self.volume_ul:g} µl"])


def rewards_on(day: date, sessions: Iterable[Session], *, virtual: bool) -> Rewards:
    """One animal's total. It had those of a failed or excluded session too."""
    deliveries, volumes_ul = Counter[str](), []
    for session in sessions:
        if (session.date, session.simulated) == (day, virtual):
            deliveries.update(session.rewards)
            volumes_ul += [] if session.rewards_ul is None else [session.rewards_ul]
    return Rewards(dict(deliveries), round(sum(volumes_ul), 6) if volumes_ul else None)
