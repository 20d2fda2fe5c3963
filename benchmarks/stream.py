"""The stream between two processes on loopback, beside bare pyzmq sending the same load.

rigloop also numbers each message, encodes and decodes it, and journals it with a checksum.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import zmq

from rigloop.core.events import Event, Rows
from rigloop.stream.publisher import Publisher
from rigloop.stream.registry import Entry
from rigloop.stream.subscriber import Subscriber

EVENTS = 300_000
FRAMES = 800
FRAME = np.random.default_rng(0).integers(0, 4000, (1, 512, 512), np.int16)
REPEATS = 3


def publish(load, folder, pipe):
    with Publisher("controller") as publisher:
        publisher.begin(folder)
        pipe.send(publisher.endpoint)
        pipe.recv()
        if load == "events":
            for number in range(EVENTS):  # One at a time, as the controller does.
                publisher.post([Event(number, "input", "poke", number & 1, real_ns=number)])
        else:
            for _ in range(FRAMES):
                publisher.send([Rows("frames", {"image": FRAME})])
        pipe.recv()


def publish_bare(load, folder, pipe):
    with zmq.Context().socket(zmq.PUB) as socket:
        socket.sndhwm = 0
        socket.bind("tcp://127.0.0.1:*")
        pipe.send(socket.last_endpoint)
        while not pipe.poll(0.02):
            socket.send(b"beat")
        pipe.recv()
        for _ in range(EVENTS if load == "events" else FRAMES):
            if load == "events":
                socket.send_multipart([b"events", b"x" * 80])
            else:
                socket.send_multipart([b"frames", FRAME], copy=False)
        pipe.recv()


def receive(endpoint, folder, count, go):
    entry = Entry("", str(folder), "", "", "", True, 0, {"controller": endpoint}, "", "", {})
    with Subscriber(entry) as subscriber:
        while not subscriber.is_connected:
            subscriber.poll()
        go()
        while count > 0:
            for message in subscriber.poll():
                assert message.topic != "missed"
                count -= len(message.items)


def receive_bare(endpoint, folder, count, go):
    copy = count == EVENTS  # Whichever is the faster for its size.
    with zmq.Context.instance().socket(zmq.SUB) as socket:
        socket.rcvhwm = 0
        socket.subscribe(b"")
        socket.connect(endpoint)
        socket.recv()
        go()
        while count > 0:
            count -= len(socket.recv_multipart(copy=copy)) == 2


def per_second(load, sender, receiver):
    count, began_s = EVENTS if load == "events" else FRAMES, []
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "journal").mkdir()
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("spawn").Process(
            target=sender, args=[load, Path(name), theirs]
        )
        process.start()

        def go():
            began_s.append(time.perf_counter())
            ours.send("go")

        receiver(ours.recv(), Path(name), count, go)
        rate = count / (time.perf_counter() - began_s[0])
        ours.send("done")
        process.join()
    return rate


def main():
    print("| Load | rigloop | Bare pyzmq | Ratio | Goal |\n|---|--:|--:|--:|--:|")
    for load, title, scale, goal in [
        ("events", "Events a second", 1, 100_000),
        ("frames", "512 × 512 frames, MB/s", FRAME.nbytes / 1e6, 500),
    ]:
        pairs = [(publish, receive), (publish_bare, receive_bare)]
        runs = [[per_second(load, *pair) for pair in pairs] for _ in range(REPEATS)]
        ours, bare = scale * np.median(runs, axis=0)
        print(f"| {title} | {ours:,.0f} | {bare:,.0f} | {ours / bare:.2f} | {goal:,} |")


if __name__ == "__main__":
    main()
