"""The bytes of a message, the same in a journal and on the wire: topic, JSON header, arrays."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rigloop.core.events import Event, Item, Rows, plain

EVENTS = "events"
BEAT = "beat"
"""Says that a producer is alive, and what its next number is. It is never journalled."""
ALIVE = "alive"
"""A beat that is numbered and journalled, so that a quiet session's length survives a crash."""
OVER = "over"
"""A producer's last message."""
MAX_EVENTS = 5000
"""In one message."""

Frames = list[Any]


class Column(Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]


class Header(Struct, omit_defaults=True):
    producer: str
    number: int
    events: list[Event] = []
    columns: list[Column] = []
    attrs: dict[str, Any] = {}
    time_ns: int | None = None


class Message(Struct):
    topic: str
    """`events`, `beat`, `alive`, `over`, or `rows/<table>`."""
    producer: str
    number: int
    items: Sequence[Item] = ()
    time_ns: int | None = None
    """Of a beat: the session's time when it was sent."""


_encoder = msgspec.json.Encoder(enc_hook=plain)
_decoder = msgspec.json.Decoder(Header)


def as_json(value: Any) -> bytes:
    """A value that JSON cannot hold is kept as the text that describes it."""
    try:
        return _encoder.encode(value)
    except (TypeError, ValueError):
        return _encoder.encode(ascii(value))


def batches(items: Iterable[Item]) -> Iterator[list[Event] | Rows]:
    """What goes into each message, in order: a run of events, or one block of rows."""
    for are_rows, run in groupby(items, key=lambda item: isinstance(item, Rows)):
        members: list[Any] = list(run)
        if are_rows:
            yield from members
        else:
            yield from (members[at : at + MAX_EVENTS] for at in range(0, len(members), MAX_EVENTS))


def encode(producer: str, number: int, batch: list[Event] | Rows) -> Frames:
    if not isinstance(batch, Rows):
        try:
            return [EVENTS.encode(), _encoder.encode(Header(producer, number, batch))]
        except (TypeError, ValueError):  # One odd value must not cost the others.
            safe = [
                replace(each, name=plain(each.name), value=msgspec.Raw(as_json(each.value)))
                for each in batch
            ]
            return [EVENTS.encode(), _encoder.encode(Header(producer, number, safe))]
    arrays = {name: np.asarray(array) for name, array in batch.columns.items()}
    columns = [Column(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = Header(producer, number, columns=columns, attrs=dict(batch.attrs))
    buffers = [array.tobytes() for array in arrays.values()]
    return [f"rows/{batch.table}".encode(), _encoder.encode(header), *buffers]


def encode_mark(topic: str, producer: str, number: int, time_ns: int | None = None) -> Frames:
    return [topic.encode(), _encoder.encode(Header(producer, number, time_ns=time_ns))]


def decode(frames: Sequence[Any]) -> Message:
    """Raises ValueError for anything malformed. Arrays are read-only views of the frames."""
    try:
        topic, header = bytes(frames[0]).decode(), _decoder.decode(frames[1])
        items: Sequence[Item] = header.events
        if topic.startswith("rows/"):
            columns = {
                column.name: np.frombuffer(buffer, column.dtype).reshape(column.shape)
                for column, buffer in zip(header.columns, frames[2:], strict=True)
            }
            items = [Rows(topic.removeprefix("rows/"), columns, header.attrs)]
    except (IndexError, TypeError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError(f"malformed message: {error}") from None
    return Message(topic, header.producer, header.number, items, header.time_ns)
