"""From an event to its pixels in Chromium, and the page's smoothness and memory.

The session has 1,000 cells, and is a minute or an hour old when the page is opened.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rigloop.core.events import Event, Rows
from rigloop.core.time import ns, seconds

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.monitor.browsing import chromium
from tests.monitor.stand_ins import publishing, rigloop, samples

RATE_HZ = 8.32
WATCH_S = float(sys.argv[1]) if sys.argv[1:] else 15
DFF = np.random.default_rng(0).exponential(0.2, (500, 1000))
# The count under the raster changes with the raster. A task queued in the next animation frame
# runs once that frame has been rendered.
PROBE = """() => {
  Object.assign(window, { drawn: {}, frames_ms: [] });
  const counts = document.querySelector(".counts");
  new MutationObserver(() => {
    const presses = counts.textContent.match(/lever × (\\d+)/)[1];
    requestAnimationFrame(() => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => { drawn[presses] ??= Date.now() / 1000; port1.close(); };
      port2.postMessage(0);
    });
  }).observe(counts, { childList: true });
  const frame = (ms) => { frames_ms.push(ms); requestAnimationFrame(frame); };
  requestAnimationFrame(frame);
}"""


def imaging(times_s):
    dff = DFF[(times_s * RATE_HZ).astype(int) % len(DFF)]
    running = Rows("running", {"time_s": times_s, "speed_cm_s": 20 * dff[:, 0]})
    return [samples(times_s, dff), Rows("imaging", {"shifts": dff[:1, :2]}), running]


def trial(number, time_s):
    at = ns(time_s)
    return [
        Event(at, "trial", "start", trial=number),
        Event(at, "state", ["wait", "go"][number % 2]),
        Event(at, "trial_value", "response_time_s", DFF[0, number % 1000], trial=number),
        Event(at, "measure", "trials", number),
    ]


def play(session, length_s, trials):
    """Imaging at its rate, a trial a second, and presses at random. Returns the presses' times."""
    rng, pressed_s = np.random.default_rng(1), []
    sample_s = start_s = seconds(session.now_ns())
    while (now_s := seconds(session.now_ns())) < start_s + length_s:
        if now_s >= sample_s:
            session.send(imaging(np.array([now_s])))
            sample_s += 1 / RATE_HZ
        if now_s > trials + 1:
            trials += 1
            session.post(trial(trials, now_s))
        if rng.random() < 0.08:
            pressed_s.append(time.time())
            session.post([Event(ns(now_s), "input", "lever", level) for level in (1, 0)])
        time.sleep(0.01)
    return pressed_s


def heap_mb(tools):
    tools.send("HeapProfiler.collectGarbage")
    used = tools.send("Runtime.getHeapUsage")
    return (used["usedSize"] + used.get("backingStorageSize", 0)) / 1e6


def measure(browser, url, folder, age_s):
    subject = f"aged-{age_s}"
    with publishing(folder, subject, age_s, 7200) as session, browser.new_page() as page:
        for block in np.array_split(np.arange(0, age_s, 1 / RATE_HZ), age_s // 10):
            session.send(imaging(block))
        session.send([event for number in range(1, age_s) for event in trial(number, number)])
        page.set_viewport_size({"width": 1400, "height": 1000})
        page.goto(url)
        page.locator(".card", has_text=subject).click()
        page.get_by_text(f"trial {age_s - 1}").wait_for()
        page.get_by_label("Motion").wait_for()
        tools = page.context.new_cdp_session(page)
        before_mb = heap_mb(tools)
        page.evaluate(PROBE)
        pressed_s = play(session, WATCH_S, age_s - 1)
        page.wait_for_timeout(500)
        drawn, frames_ms = page.evaluate("[drawn, frames_ms.splice(0)]")
        after_mb = heap_mb(tools)
        session.send([Event(session.now_ns(), "end", "complete", "")])
    delays_ms = [
        1000 * (min(time_s for shown, time_s in drawn.items() if int(shown) >= number) - at_s)
        for number, at_s in enumerate(pressed_s, 1)
    ]
    median, p95 = np.percentile(delays_ms, [50, 95])
    rate_hz = 1000 / np.diff(frames_ms).mean()
    return f"{median:.0f} ms | {p95:.0f} ms | {rate_hz:.0f} | {before_mb:.1f} → {after_mb:.1f} MB"


def main():
    print("| Session's age | Event to pixel, median | 95th percentile | Frames a second | Heap |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ["RIGLOOP_HOME"] = folder
        with rigloop(
            "monitor", "--port=0", "--no-response-min=inf", stderr=subprocess.DEVNULL
        ) as monitor:
            url = monitor.stdout.readline()
            for title, age_s in [("1 minute", 60), ("1 hour", 3600)]:
                print(f"| {title} | {measure(browser, url, Path(folder), age_s)} |", flush=True)


if __name__ == "__main__":
    main()
