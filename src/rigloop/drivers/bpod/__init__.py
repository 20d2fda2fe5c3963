"""A Bpod state machine."""

from rigloop.drivers.bpod.board import BpodBoard

__all__ = ["BpodBoard"]
