"""A session's folder, from its making to its file."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from rigloop.configs.wiring import AnalogWire
from rigloop.core.errors import BadInput, RigloopError
from rigloop.core.events import Event, Item, warning
from rigloop.rigs.imaging import complete_imaging
from rigloop.rigs.plan import Plan
from rigloop.rigs.workers import (
    ANALYSIS,
    CONTROLLER,
    HEARS,
    IMAGING,
    SUPERVISOR,
    Worker,
    analysis_parts,
    split_results,
    worker_names,
)
from rigloop.storage.building import build_session_file
from rigloop.storage.folders import (
    HEADER_FILE,
    JOURNALS,
    SESSION_FILE,
    new_session_folder,
    session_folder,
    subject_folder,
)
from rigloop.storage.journal import JournalReader, is_whole, journal_path
from rigloop.storage.locks import holding, is_held
from rigloop.storage.messages import OVER
from rigloop.storage.session import FORMAT_VERSION

PRODUCERS = (CONTROLLER, *HEARS, SUPERVISOR)
SPARE_BYTES = 50_000_000
IMAGING_BYTES_PER_S = 1000 * 30 * 4 * 6  # a thousand cells at 30 Hz, and six values of each


def check_out(plan: Plan, out: Path) -> None:
    """Refuse a folder that cannot take the session, before any device is touched."""
    folder = subject_folder(out, plan.subject).resolve()
    nearest = next((each for each in (folder, *folder.parents) if each.exists()), folder)
    if not os.access(nearest, os.W_OK):
        raise BadInput(f"{nearest} is read-only or out of reach. Change --out.")
    per_s = sum(12 * wire.rate_hz for wire in plan.wires_of(AnalogWire).values())
    per_s += IMAGING_BYTES_PER_S * (IMAGING in worker_names(plan) and not plan.simulated)
    # The journals and the file each hold the data once.
    needed = SPARE_BYTES + 2 * per_s * min(plan.expected_duration_s, 4 * 3600)
    if (free := shutil.disk_usage(nearest).free) < needed:
        raise BadInput(
            f"{nearest} has {free / 1e6:.0f} MB free, and this session may need "
            f"{needed / 1e6:.0f} MB. Free some space, or change --out."
        )


def make_folder(plan: Plan, out: Path) -> tuple[Path, dict[str, Any]]:
    """A new folder that holds the session's header, and that header."""
    now = datetime.now().astimezone()
    folder = new_session_folder(out, plan.subject, plan.experiment, plan.simulated, now)
    header = {
        "format_version": FORMAT_VERSION,
        "created_at": now.isoformat(),
        "plan": plan.model_dump(mode="json"),
    }
    with (folder / HEADER_FILE).open("x", encoding="utf-8") as file:
        file.write(json.dumps(header))
        if not plan.fast:
            file.flush()
            os.fsync(file.fileno())
    return folder, header


def finish(folder: Path, header: dict[str, Any], *, recovered: bool = False) -> Path:
    """Build the file. After a crash the analysis is run again, so that it fits the raw data."""
    producers = {name: _journalled(folder, name) for name in PRODUCERS}
    if not all(is_whole(journal_path(folder, name)) for name in (ANALYSIS, CONTROLLER)):
        producers[ANALYSIS] = _analysed_again(folder, header)
    build = partial(build_session_file, folder, header, recovered=recovered)
    try:
        return build(producers.values(), complete=complete_imaging)
    except (ValueError, TypeError, KeyError) as error:
        sentence = f"The analysis's results could not be stored, and are in its journal: {error!r}"
        others = [_journalled(folder, name) for name in PRODUCERS if name != ANALYSIS]
        return build([*others, [warning(0, "analysis", sentence)]], complete=complete_imaging)


def _journalled(folder: Path, producer: str) -> Iterator[Item]:
    reader = JournalReader(journal_path(folder, producer))
    last_ns, alive_ns = 0, None
    for count, message in enumerate(reader.messages()):
        yield from message.items
        alive_ns = None if message.topic == OVER else message.time_ns or alive_ns
        if message.items and isinstance(last := message.items[-1], Event):
            last_ns = last.time_ns
        if message.number != count:
            yield warning(last_ns, f"gap:{producer}", f"The {producer}'s journal has a gap.")
    if alive_ns is not None:
        yield Event(alive_ns, "clock", "last_alive")
    if unread := reader.unread_bytes:
        sentence = f"The last {unread} bytes of the {producer}'s journal could not be read."
        yield warning(last_ns, f"cut:{producer}", sentence)


def _analysed_again(folder: Path, header: dict[str, Any]) -> Iterator[Item]:
    try:
        parts = analysis_parts(Plan.model_validate(header["plan"]))
        # A lab's own analysis may be what crashed, and must not do so again here.
        if any(not type(part).__module__.startswith("rigloop.") for part in parts):
            raise RigloopError("the task's own analyses are not run again.")
        worker = Worker(ANALYSIS, parts)
        worker.open()
    except Exception as error:  # The task's own imports may be missing on this PC.
        yield from _journalled(folder, ANALYSIS)
        yield warning(0, "analysis", f"The measures may lack the session's end: {error}")
        return
    end_ns = 0
    yield from _kept(worker.start(0))
    for item in _journalled(folder, CONTROLLER):
        if isinstance(item, Event):
            end_ns = max(end_ns, item.time_ns)
            yield from _kept(worker.advance(end_ns))
        yield from _kept(worker.notice(item))
    yield from _kept(worker.finish(end_ns))
    worker.close()


def _kept(items: Sequence[Item]) -> list[Item]:
    return split_results(items)[1]


def is_running(folder: Path) -> bool:
    return any(map(is_held, (folder / JOURNALS).glob("*.lock")))


def recover(path: Path) -> tuple[Path, bool]:
    """The session's file, and whether it had to be built. One that exists is left as it is."""
    folder = session_folder(path)
    refusal = f"The session in {folder} is still running. Stop it, or wait for its end."
    with ExitStack() as locks:
        if not (folder / SESSION_FILE).exists():
            for lock in sorted({folder / JOURNALS / "session.lock", *folder.glob("*/*.lock")}):
                # The processes that outlive a crash take a moment to close their journals.
                wait_s = 0.5 if lock.stem in ("session", SUPERVISOR) else 10
                locks.enter_context(holding(lock, refusal, wait_s))
        if (folder / SESSION_FILE).exists():
            return folder / SESSION_FILE, False
        try:
            header = json.loads((folder / HEADER_FILE).read_text(encoding="utf-8"))
        except ValueError:
            raise RigloopError(
                f"{folder / HEADER_FILE} is damaged: the session never began."
            ) from None
        return finish(folder, header, recovered=True), True


def session_lock(folder: Path) -> AbstractContextManager[None]:
    """Held from a folder's making until its file is built, so that `recover` keeps off."""
    return holding(folder / JOURNALS / "session.lock", f"{folder} is in use.")
