"""A producer's append-only file of messages. Cut at any byte, it still gives every whole one."""

import os
import shutil
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from rigloop.core.events import Item, warning
from rigloop.storage.folders import JOURNALS
from rigloop.storage.messages import EVENTS, OVER, Frames, Message, decode

MAGIC = b"RLJ1"
_HEAD = struct.Struct("<4sQQI")  # magic, the message's number, the body's length, its CRC-32
_FRAME_LENGTH = struct.Struct("<Q")
MAX_BACKLOG_BYTES = 2**30
JOIN_BYTES = 2**17
"""Small records are joined into one write. An image is written from where it lies."""


def journal_path(folder: Path, producer: str) -> Path:
    return folder / JOURNALS / f"{producer}.journal"


class JournalWriter:
    """One thread may `append` while another calls `flush`.

    Records wait in memory until the disk takes them, so a disk that stalls or fills loses nothing
    until the backlog reaches its limit.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("xb+", buffering=0)
        self._backlog: deque[bytes] = deque()
        self._appended_bytes = self._written_bytes = self._synced_bytes = 0

    def append(self, number: int, frames: Frames) -> None:
        if self.backlog_bytes > MAX_BACKLOG_BYTES:
            return  # Readers find the gap in the numbers, and warn of it.
        body = [part for frame in frames for part in (_FRAME_LENGTH.pack(len(frame)), bytes(frame))]
        length = crc = 0
        for part in body:
            length, crc = length + len(part), zlib.crc32(part, crc)
        record = [_HEAD.pack(MAGIC, number, length, crc), *body]
        self._appended_bytes += _HEAD.size + length
        self._backlog.extend(record if length > JOIN_BYTES else [b"".join(record)])

    @property
    def backlog_bytes(self) -> int:
        return self._appended_bytes - self._written_bytes

    def flush(self) -> None:
        """After an OSError, a later call goes on from the same byte."""
        until_bytes = self._appended_bytes
        while self._backlog and self._written_bytes < until_bytes:
            rest = memoryview(self._next_write())
            try:
                while rest:
                    written = self._file.write(rest)
                    self._written_bytes += written
                    rest = rest[written:]
            finally:
                if rest:
                    self._backlog.appendleft(bytes(rest))

    def sync(self) -> None:
        """Make what has been flushed outlast a power cut. A third thread may call this."""
        if (written_bytes := self._written_bytes) > self._synced_bytes:
            os.fsync(self._file.fileno())
            self._synced_bytes = written_bytes

    def _next_write(self) -> bytes:
        pieces = [self._backlog.popleft()]
        size = len(pieces[0])
        while self._backlog and (size := size + len(self._backlog[0])) <= JOIN_BYTES:
            pieces.append(self._backlog.popleft())
        return b"".join(pieces)

    def close(self, rescue: Path | None = None, *, sync: bool = False) -> None:
        """If the disk is full or the folder has gone, the whole journal goes to `rescue`."""
        with self._file:
            try:
                self.flush()
                if sync:
                    self.sync()
                self.path.stat()
            except OSError:
                if rescue is None:
                    raise
                rescue.parent.mkdir(parents=True, exist_ok=True)
                with rescue.open("wb") as copy:
                    self._file.seek(0)
                    shutil.copyfileobj(self._file, copy)
                    copy.writelines(self._backlog)


class JournalReader:
    """Reads onward through a journal that may still be growing, or may not exist."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def messages(self, first: int = 0) -> Iterator[Message]:
        """Those numbered `first` and up, as far as the file is whole."""
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return
        with file:
            size = os.fstat(file.fileno()).st_size
            while self._offset + _HEAD.size <= size:
                file.seek(self._offset)
                magic, number, length, crc = _HEAD.unpack(file.read(_HEAD.size))
                end = self._offset + _HEAD.size + length
                if magic != MAGIC or end > size:
                    return
                if number < first:
                    self._offset = end
                    continue
                body = file.read(length)
                if not body or zlib.crc32(body) != crc:
                    return
                self._offset = end
                yield self._decode(number, body)

    def _decode(self, number: int, body: bytes) -> Message:
        try:
            return decode(_frames(memoryview(body)))
        except ValueError as error:  # An analysis of the lab's own gave something malformed.
            producer = self._path.stem
            sentence = f"A message of the {producer} was left out: {error}."
            return Message(
                EVENTS, producer, number, [warning(0, f"malformed:{producer}", sentence)]
            )

    def items(self) -> Iterator[Item]:
        for message in self.messages():
            yield from message.items

    @property
    def unread_bytes(self) -> int:
        return self._path.stat().st_size - self._offset if self._path.exists() else 0


def is_whole(path: Path) -> bool:
    """Whether its producer closed it, with no message missing."""
    messages = enumerate(JournalReader(path).messages())
    return any(each.topic == OVER and each.number == count for count, each in messages)


def _frames(body: memoryview) -> Frames:
    frames = []
    while body:
        end = _FRAME_LENGTH.size + _FRAME_LENGTH.unpack_from(body)[0]
        frames.append(body[_FRAME_LENGTH.size : end])
        body = body[end:]
    return frames
