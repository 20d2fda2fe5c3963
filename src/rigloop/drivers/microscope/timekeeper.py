"""Triggers a real microscope, times its frames, and warns when they stop or miss their clock."""

from math import inf

from rigloop.core.events import Event, Item, warning
from rigloop.core.imaging import Frame, Scan
from rigloop.core.time import SECOND, ns, seconds
from rigloop.drivers.microscope.frame_times import FrameTime, FrameTimes
from rigloop.drivers.microscope.interface import MicroscopeSettings

TRIGGER_S = 0.01
SETTLE_NS = SECOND // 2
"""The first frames wait this long, for arrivals that pin the two clocks together."""
SILENCE_S = 3.0
SILENT_FRAMES = 5
EDGES_IN_FLIGHT = 3


class Timekeeper:
    def __init__(self, settings: MicroscopeSettings) -> None:
        self._settings = settings
        self._times = FrameTimes()
        self._first_ns: int | None = None
        self._heard_ns = 0
        self._told: set[str] = set()
        self._offset_s: float | None = None
        self._rose_ns: int | None = None
        self.scanning_s = inf
        """How long the frame clock was last active: a frame, less its flyback."""

    @property
    def source(self) -> str:
        return self._times.source

    def start(self) -> list[Item]:
        if not self._settings.trigger:
            return []
        pulse = {"port": self._settings.trigger, "for_s": TRIGGER_S}
        return [Event(0, "command", "pulse", pulse, fed=True)]

    def notice(self, event: Event) -> None:
        if event.kind == "input" and event.name == self._settings.frame_clock:
            if event.value:
                self._rose_ns = event.happened_ns
                self._times.edge(seconds(event.happened_ns))
            elif self._rose_ns is not None:
                self.scanning_s = seconds(event.happened_ns - self._rose_ns)
        elif event.kind == "output" and event.name == self._settings.trigger and event.value:
            self._times.triggered(seconds(event.happened_ns))

    def arrived(self, frame: Frame, scan: Scan, time_ns: int) -> None:
        self._times.frame_s = scan.frame_s
        self._times.arrived(frame, seconds(time_ns))
        self._first_ns = time_ns if self._first_ns is None else self._first_ns
        self._heard_ns = time_ns
        self._told.discard("frames_stopped")

    def is_settled(self, now_ns: int) -> bool:
        return self._first_ns is not None and now_ns >= self._first_ns + SETTLE_NS

    def is_settling(self, now_ns: int) -> bool:
        """Whether a backlog is only that of the start."""
        return self._first_ns is None or now_ns < self._first_ns + 6 * SETTLE_NS

    def time_of(self, frame: Frame, scan: Scan) -> FrameTime:
        if self._first_ns is None:  # the frame that started the session was the only one
            self.arrived(frame, scan, 0)
        when = self._times.time_of(frame)
        self._offset_s = when.time_s - frame.stamp_s
        return when

    def ends_after(self, frame: Frame, time_ns: int) -> bool:
        """As far as the frames before it can tell."""
        if self._offset_s is None:
            return False
        return self._offset_s + frame.stamp_s + self._times.frame_s > seconds(time_ns)

    def check(self, now_ns: int) -> list[Item]:
        times, items = self._times, list[Item]()
        frame_s = times.frame_s if self._first_ns is not None else 0
        if now_ns - self._heard_ns > ns(max(SILENCE_S, SILENT_FRAMES * frame_s)):
            sentence = (
                f"Imaging frames stopped at {seconds(self._heard_ns):.1f} s. Check that ScanImage "
                "is still acquiring, and that its disk is not full."
            )
            if self._first_ns is None:
                sentence = (
                    "No imaging frames have come. Press Grab in ScanImage, with saving on; if it "
                    "is waiting for its trigger, check that cable."
                )
            items += self._once(now_ns, "frames_stopped", sentence)
        if self._first_ns is not None and self._heard_ns - self._first_ns > ns(SILENCE_S):
            items += self._check_wires(now_ns)
        if abs(times.edges - times.frames) > EDGES_IN_FLIGHT:
            items += self._once(now_ns, "frame_count", self._count_differs())
        return items

    def finish(self, end_ns: int) -> list[Item]:
        self._times.count_rest(seconds(end_ns))
        items = self.check(end_ns)
        if self._first_ns is not None:
            items += self._check_wires(end_ns)
        if self._times.edges != self._times.frames:
            items = [each for each in items if getattr(each, "name", "") != "frame_count"]
            items.append(warning(end_ns, "frame_count", self._count_differs()))
        return items

    def _check_wires(self, now_ns: int) -> list[Item]:
        settings, items = self._settings, list[Item]()
        if settings.frame_clock and not self._times.frames:
            sentence = (
                f"The frame clock '{settings.frame_clock}' gives no edges that match the frames, "
                "so their times are less exact. Check its cable."
            )
            items += self._once(now_ns, "frame_clock", sentence)
        if settings.trigger and not self._times.by_trigger and not self._times.frames:
            sentence = (
                f"The acquisition did not start with the trigger '{settings.trigger}', so frames "
                "are timed by their arrival. Turn on ScanImage's external triggering."
            )
            items += self._once(now_ns, "trigger", sentence)
        return items

    def _count_differs(self) -> str:
        return (
            f"The frame clock gave {self._times.edges} edges for {self._times.frames} frames. "
            "Frames with no edge are timed from their neighbours, by the scanner's timestamps."
        )

    def _once(self, now_ns: int, label: str, sentence: str) -> list[Item]:
        if label in self._told:
            return []
        self._told.add(label)
        return [warning(now_ns, label, sentence)]
