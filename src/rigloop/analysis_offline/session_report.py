"""A session in summary."""

from typing import Any

from rigloop.storage.session import Session


def session_report(session: Session) -> dict[str, Any]:
    """What `rigloop report --json` prints. A missing measure is None."""
    return {
        "status": session.status,
        "simulated": session.simulated,
        "duration_s": session.duration_s,
        "measures": session.measures,
        "timing": session.timing,
        "warnings": session.warnings,
        "reason": session.reason,
        "subject": session.subject,
        "experiment": session.experiment,
        "rig": session.rig,
        "started_at": session.started_at.isoformat(),
        "seed": session.seed,
        "rewards": session.rewards,
        "variables": session.variables,
        "settings": session.plan["settings"],
    }
