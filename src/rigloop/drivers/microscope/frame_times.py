"""When each frame began, on the session's clock."""

from collections import deque
from math import inf, sqrt
from typing import NamedTuple

from rigloop.core.imaging import Frame
from rigloop.core.time import ns, seconds
from rigloop.drivers.clocks import CRYSTAL, DeviceClock

LONGEST_DELAY_S = 5.0
"""From a frame's start to its arrival."""
LONGEST_TRIGGER_DELAY_S = 1.0
PAUSE_FRAMES = 2.5
"""A gap in the edges this long lies between two acquisitions, and is not one missed edge."""
KEPT_EDGES = 100_000


class FrameTime(NamedTuple):
    time_s: float
    uncertainty_s: float
    clocked: bool = False
    """Whether it is that of an edge of the frame clock."""


class FrameTimes:
    """Maps the scanner's stamps by the frame clock; failing that, by the trigger or by arrival.

    No frame arrives before it has been scanned, so the promptest arrival bounds the offset between
    the two clocks. That bound picks out this acquisition's edges from those of Focus.
    """

    def __init__(self) -> None:
        self.frame_s = 1.0
        """To be set before the first frame is given."""
        self.frames = self.edges = 0
        """Counted from the first frame that had an edge."""
        self._edges: deque[float] = deque(maxlen=KEPT_EDGES)
        self._trigger_s: float | None = None
        self._clock = DeviceClock(CRYSTAL)
        self._bound_s = inf
        """The latest that the scanner's time 0 can be."""
        self._drift_s = 0.0
        """The most by which the two clocks can have parted."""
        self._lateness_s = 0.0
        self._offset_s: float | None = None
        """By the latest edge that was matched."""
        self._whole_frames_s = 0.0
        """The doubt about which edge is whose."""
        self._jitter_s2 = 0.0
        self._last: tuple[float, float] | None = None
        """The latest frame's stamp and time."""

    @property
    def source(self) -> str:
        if self._offset_s is not None:
            return "frame clock"
        return f"scanner timestamps, mapped by {'the trigger' if self.by_trigger else 'arrival'}"

    def edge(self, time_s: float) -> None:
        self._edges.append(time_s)

    def triggered(self, time_s: float) -> None:
        if self._trigger_s is None:
            self._trigger_s = time_s

    def arrived(self, frame: Frame, time_s: float) -> None:
        whole_ns = ns(frame.stamp_s + self.frame_s)
        late_s = self._clock.observe(whole_ns, ns(time_s)) / 1e9
        self._clock.refit(whole_ns)
        self._bound_s = seconds(self._clock.to_pc(whole_ns) - whole_ns)
        self._drift_s = CRYSTAL * frame.stamp_s
        self._lateness_s += 0.02 * (late_s - self._lateness_s)

    def time_of(self, frame: Frame) -> FrameTime:
        """Call once for each frame, in order, best once some later ones have arrived."""
        if self._offset_s is None and self._edges:
            self._find_first_edge(frame)
        if self._offset_s is not None:
            found = self._by_edge(frame.stamp_s, self._offset_s)
        elif self._trigger_s is not None and self.by_trigger:
            offset_s = min(self._trigger_s, self._bound_s)
            doubt_s = self._bound_s - offset_s + self._drift_s
            found = FrameTime(offset_s + frame.stamp_s, max(doubt_s, 0.001))
        else:
            found = FrameTime(self._bound_s + frame.stamp_s, self._lateness_s + self.frame_s)
        if self._last and not found.clocked:  # a better bound is reached without running backwards
            least_s = self._last[1] + (frame.stamp_s - self._last[0]) / 2
            if found.time_s < least_s:
                found = FrameTime(least_s, found.uncertainty_s + least_s - found.time_s)
        self._last = frame.stamp_s, found.time_s
        return found

    def count_rest(self, end_s: float) -> None:
        """Count the edges that are left, but for those whose frames may still be on their way."""
        if self._offset_s is not None and self._last:
            until_s = self._last[1] + self.frame_s / 2
            if end_s - self._last[1] > LONGEST_DELAY_S + self.frame_s:
                until_s = end_s
            self.edges += sum(edge_s <= until_s for edge_s in self._edges)
            self._edges.clear()

    @property
    def by_trigger(self) -> bool:
        """Whether the frames came as if the trigger had started them."""
        if self._trigger_s is None:
            return False
        delay_s = self._bound_s - self._trigger_s
        return -self.frame_s - self._drift_s < delay_s < LONGEST_TRIGGER_DELAY_S + self._drift_s

    def _find_first_edge(self, frame: Frame) -> None:
        edges, frame_s = self._edges, self.frame_s
        # The scanning of a frame ends a little short of the next one's start.
        latest_s = self._bound_s + frame.stamp_s + frame_s / 4
        if edges[0] > latest_s:
            return
        earlier = [edge_s for edge_s in edges if edge_s <= latest_s]
        first = len(earlier) - 1
        while first and earlier[first] - earlier[first - 1] < PAUSE_FRAMES * frame_s:
            first -= 1
        since_first_s = (frame.number - 1) * frame_s
        start_s = earlier[first] + since_first_s
        # The edges before the session's start were never seen.
        saw_start = earlier[first] > PAUSE_FRAMES * frame_s or self.by_trigger
        if self._trigger_s is not None and self.by_trigger:
            after = (edge_s for edge_s in earlier[first:] if edge_s > self._trigger_s - 0.002)
            start_s = next(after, inf) + since_first_s
        if not (saw_start and 0 <= latest_s - start_s < LONGEST_DELAY_S):
            if latest_s - earlier[-1] > 1.1 * frame_s:
                for _ in earlier:  # these were Focus
                    edges.popleft()
                return
            start_s, self._whole_frames_s = earlier[-1], frame_s
        while edges and edges[0] < start_s - frame_s / 2:
            edges.popleft()
        self._offset_s = start_s - frame.stamp_s

    def _by_edge(self, stamp_s: float, offset_s: float) -> FrameTime:
        time_s, clocked = offset_s + stamp_s, False
        expected_s = time_s
        self.frames += 1
        while self._edges and self._edges[0] < expected_s + self.frame_s / 2:
            edge_s = self._edges.popleft()
            self.edges += 1
            if abs(edge_s - expected_s) < (
                abs(time_s - expected_s) if clocked else self.frame_s / 3
            ):
                time_s, clocked = edge_s, True
        if clocked:
            # Slowly, so that one late edge does not lead the search for the next astray.
            self._offset_s = offset_s + 0.2 * (time_s - expected_s)
            self._jitter_s2 += max(0.02, 1 / self.frames) * (
                (time_s - expected_s) ** 2 - self._jitter_s2
            )
        return FrameTime(time_s, sqrt(self._jitter_s2) + self._whole_frames_s, clocked)
