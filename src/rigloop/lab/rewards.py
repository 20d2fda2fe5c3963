"""What an animal has been given to eat and drink in its sessions."""

from collections.abc import Iterable
from datetime import date

from rigloop.lab.summary import Session


def rewards_by_day(sessions: Iterable[Session], *, virtual: bool) -> dict[date, dict[str, int]]:
    """Each dispenser's deliveries to one animal. It ate those of a failed session too."""
    totals: dict[date, dict[str, int]] = {}
    for session in sessions:
        if session.simulated == virtual:
            day = totals.setdefault(session.date, {})
            for dispenser, count in session.rewards.items():
                day[dispenser] = day.get(dispenser, 0) + count
    return totals
