"""A session's report, as one self-contained page."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rigloop.analysis_offline.pages import MOST_ROWS, Page
from rigloop.analysis_offline.report.behaviour import list_trials, plot_behaviour, plot_trials
from rigloop.analysis_offline.report.event_log import EventLog
from rigloop.analysis_offline.report.imaging import plot_imaging
from rigloop.analysis_offline.report.summary import TIMING, session_report
from rigloop.storage.digest import as_text
from rigloop.storage.folders import SESSION_FILE
from rigloop.storage.session import Session, open_session

PAGE_FILE = "report.html"


def write_session_page(path: Path | str) -> Path:
    """Beside the session's file, or in a temporary folder if nothing can be written there."""
    with open_session(path) as session:
        page, file = session_page(session), session.path
    name = PAGE_FILE if file.name == SESSION_FILE else f"{file.stem}-{PAGE_FILE}"
    try:
        return page.write(file.with_name(name))
    except OSError:
        return page.write(Path(tempfile.mkdtemp(prefix="rigloop-")) / name)


def session_page(session: Session) -> Page:
    report = session_report(session)
    log = EventLog(session.file["events"], session.duration_s)
    trials = session.table("trials")
    page = Page(
        f"{report['subject']} · {session.experiment}{' · simulated' * session.simulated}",
        f"{session.started_at:%Y-%m-%d %H:%M} on the rig {session.rig}. "
        f"{session.status.capitalize()} after {session.duration_s:,.1f} s.",
    )
    page.warnings(_alerts(session, report))
    page.facts(report["measures"] or {"trials": len(trials["start_s"])})
    page.table([{"Reward": port, **counts} for port, counts in session.rewards.items()])
    plot_behaviour(page, session, log)
    plot_trials(page, session, log, trials)
    plot_imaging(page, session.file)
    _timing(page, session)
    _notes(page, log)
    list_trials(page, trials)
    _settings(page, session, report)
    return page


def _alerts(session: Session, report: Mapping[str, Any]) -> Iterator[str]:
    if session.simulated:
        yield "This session is simulated: no animal took part."
    if session.status == "failed":
        yield session.reason
    if report["excluded"]:
        yield "This session is excluded from its study."
    yield from (f"Corrected on {each}" for each in report["corrections"])
    yield from session.warnings


def _timing(page: Page, session: Session) -> None:
    page.heading("Timing")
    rows = [
        {
            "Delay": label,
            "Count": delays["count"],
            "Median (ms)": 1000 * delays["median_s"],
            "99th percentile (ms)": 1000 * delays["p99_s"],
            "Worst (ms)": 1000 * delays["worst_s"],
        }
        for key, label in TIMING.items()
        if (delays := session.timing[key])["count"]
    ]
    page.table(rows, "From each output's cause, or its due time, until the PC had written it.")
    if session.plan["fast"]:
        page.text("This rehearsal ran in virtual time, so no delay was measured.")
    elif not rows:
        page.text("No output was written.")
    if "screen/dropped_frames" in session.file:
        dropped = session.file["screen/dropped_frames"][:]
        page.text(
            f"The screen flipped {len(dropped):,} times and dropped {dropped.sum():,} frames."
        )


def _notes(page: Page, log: EventLog) -> None:
    entries = log.entries("note", "setting", "print", most=MOST_ROWS + 1)
    if not entries:
        return
    page.heading("Notes and changes")
    rows = [
        {
            "Time (s)": time_s,
            "Kind": kind,
            "Text": f"{name} = {as_text(value)}" if kind == "setting" else as_text(value),
        }
        for time_s, kind, name, value in entries
    ]
    cut = f"The first {MOST_ROWS}; the rest are among the events." * (len(rows) > MOST_ROWS)
    page.table(rows[:MOST_ROWS], cut)


def _settings(page: Page, session: Session, report: Mapping[str, Any]) -> None:
    page.heading("Settings")
    plan = session.plan
    origin = {"task": plan["task_source"]["name"], "seed": session.seed, **plan["versions"]}
    for caption, values in {
        "As the session began.": plan["settings"],
        "The task's variables at the end.": session.variables,
        "The subject and its study.": report["context"],
        "The rig's wiring.": {
            port: ", ".join(f"{key} = {as_text(value)}" for key, value in entry.items())
            for port, entry in plan["wiring"].items()
        },
        "What it takes to run it again.": origin,
    }.items():
        page.table([{"Name": key, "Value": text} for key, text in _flat(values)], caption)


def _flat(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    """As text, since a setting is never rounded."""
    for key, value in values.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", None if value is None else as_text(value)
