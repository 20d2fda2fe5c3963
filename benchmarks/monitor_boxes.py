"""Many live simulated boxes under one monitor, and what a viewer does to a box's reactions."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from rigloop.core.events import Event
from rigloop.storage.session import open_session
from rigloop.stream import Subscriber, running_sessions, send_command

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.monitor.stand_ins import eventually, page_of, rigloop

BOXES = 16
TOGETHER_S = 8
TURN_S, TURNS = 0.8, 4
BUSY = ("step_s=0.01", "trial_probability=0.5", "sim.beta=0")
"""A mouse that moves 50 times as fast as the paper's, so that there is much to lose."""
MIRROR = """
from rigloop import DigitalIn, DigitalOut, Task, state, when

class Mirror(Task):
    poke: DigitalIn
    light: DigitalOut
    duration_s: float = 120

    @state
    def dark(self):
        return when(self.poke.onset, self.lit)

    @state
    def lit(self):
        self.light.hold()
        return when(self.poke.offset, self.dark)
"""


def started(*words):
    return rigloop(*words, stderr=subprocess.DEVNULL)


@contextmanager
def monitor():
    with started("monitor", "--port=0") as process:
        process.url = process.stdout.readline().strip()
        yield process


def shown_counts(page, card):
    panels = page.ask("Look", session=card["session"])["value"]["panels"]
    ports = {lane["name"]: lane["onsets"] for lane in panels["raster"] if lane["kind"] != "state"}
    return Counter(ports | panels["states"][1])


def stored_counts(card):
    with open_session(Path(card["stored_as"])) as session:
        assert session.status == "stopped"
        counted = [e for e in session.events() if e.kind in ("state", "input", "output")]
    return Counter(event.name for event in counted if event.kind == "state" or event.value)


def many_boxes():
    with ExitStack() as exits:
        page = exits.enter_context(page_of(exits.enter_context(monitor()).url))
        for box in range(BOXES):
            settings = [f"--set={each}" for each in BUSY]
            exits.enter_context(started("run", "holebox", "--sim", f"--subject=m{box}", *settings))
        page.until(lambda now: len(now["cards"]) == BOXES)
        until_s = time.monotonic() + TOGETHER_S
        page.until(lambda now: time.monotonic() > until_s)
        for card in page.overview["cards"]:
            page.ask("Command", session=card["session"], command="stop")
        page.until(lambda now: all(card["stored_as"] for card in now["cards"]))
        counts = [(shown_counts(page, e), stored_counts(e)) for e in page.overview["cards"]]
        lost = sum(each["label"] == "lost" for each in page.overview["alerts"])
    stored = sum(each.total() for _, each in counts)
    wrong = sum((shown - each).total() + (each - shown).total() for shown, each in counts)
    print("| Boxes | Onsets and states stored | Missing from the monitor | Taken for lost |")
    print(f"|--:|--:|--:|--:|\n| {BOXES} | {stored:,} | {wrong} | {lost} |\n", flush=True)


def take_turns(entry, viewer):
    """Yields the name of each way of viewing, while it is in force."""
    for turn in range(TURNS):
        yield "The monitor"
        viewer.send_signal(signal.SIGSTOP)
        yield "A frozen monitor"
        viewer.send_signal(signal.SIGCONT)
        with Subscriber(entry):
            yield "A subscriber that never reads"
        if turn == TURNS - 1:
            viewer.kill()
            yield from ["A killed monitor"] * TURNS


def viewers():
    Path("mirror.py").write_text(MIRROR)
    edges = "".join(f"{at / 100},poke,{at % 2}\n" for at in range(1, 12_000))
    Path("pokes.csv").write_text(f"time_s,name,value\n{edges}")
    with started("run", "mirror.py", "--sim", "--subject=v", "--inputs=pokes.csv") as run:
        [entry] = eventually(running_sessions)

        def mark(name):
            send_command(entry, "note", name)
            time.sleep(TURN_S)

        for _ in range(TURNS):
            mark("No monitor")
        mark("-")
        with monitor() as viewer:
            time.sleep(TURN_S)
            for name in take_turns(entry, viewer):
                mark(name)
        send_command(entry, "stop")
        folder = Path(run.stdout.readline().strip())
    delays_ms, name, poke = defaultdict(list), "-", Event(0, "input", "")
    with open_session(folder) as session:
        for event in session.events():
            name = event.value if event.kind == "note" else name
            poke = event if event.kind == "input" else poke
            if event.kind == "output" and event.cause == poke.number:
                delays_ms[name].append((event.real_ns - poke.happened_ns) / 1e6)
    print("| Viewer | Reactions | Median | 95th percentile |\n|---|--:|--:|--:|")
    for name, delays in delays_ms.items():
        if name != "-":
            median, p95 = np.percentile(delays, [50, 95])
            print(f"| {name} | {len(delays)} | {median:.2f} ms | {p95:.2f} ms |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        os.environ["RIGLOOP_HOME"] = temporary
        many_boxes()
        viewers()
