"""The same job on pyfirmata2, with callbacks and 1 ms sampling. It logs nothing."""

import sys
import threading

import pyfirmata2

board = pyfirmata2.Arduino(sys.argv[1])
copy, blip = board.get_pin("d:8:o"), board.get_pin("d:9:o")
was_high = False


def follow(high):
    global was_high
    if high != was_high:
        was_high = high
        copy.write(high)
        if high:
            blip.write(True)
            threading.Timer(0.01, blip.write, [False]).start()


board.samplingOn(1)
others = ["d:10:i", "d:11:i", *(["a:0:i", "a:1:i"] if sys.argv[2] == "high" else [])]
for name, callback in [("d:2:i", follow), *((each, lambda _: None) for each in others)]:
    pin = board.get_pin(name)
    pin.register_callback(callback)
    pin.enable_reporting()
threading.Event().wait()
