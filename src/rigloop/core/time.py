"""Time is whole nanoseconds from the session's start."""

SECOND = 1_000_000_000
MILLISECOND = 1_000_000
NEVER = 2**62
"""The deadline of something that has nothing to do."""


def ns(time_s: float) -> int:
    return round(time_s * SECOND)


def seconds(time_ns: int) -> float:
    return time_ns / SECOND
