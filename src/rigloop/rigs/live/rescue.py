"""Saves a session elsewhere when its own disk has filled or its folder has gone."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from rigloop.rigs.finishing import PRODUCERS, finish
from rigloop.storage.folders import HEADER_FILE, JOURNALS
from rigloop.storage.journal import journal_path
from rigloop.stream.publisher import rescue_folder


def finish_or_rescue(folder: Path, header: dict[str, Any]) -> Path:
    """Build the session's file, and return the folder that holds it."""
    rescue = rescue_folder(folder)
    if not rescue.exists():  # Else a producer has already had to put its journal there.
        with suppress(OSError, RuntimeError):  # h5py raises both for a full disk.
            return finish(folder, header).parent
    (rescue / JOURNALS).mkdir(parents=True, exist_ok=True)
    for producer in PRODUCERS:
        if not journal_path(rescue, producer).exists() and journal_path(folder, producer).exists():
            shutil.copyfile(journal_path(folder, producer), journal_path(rescue, producer))
    (rescue / HEADER_FILE).write_text(json.dumps(header), encoding="utf-8")
    finish(rescue, header)
    with suppress(OSError):  # What is left must not be recovered into a second session.
        (folder / HEADER_FILE).rename(folder / "rescued.json")
    return rescue
