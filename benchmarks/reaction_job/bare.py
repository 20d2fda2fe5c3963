"""The floor: the least that pyserial can do. It logs nothing and times no pulse."""

import sys

import serial

with serial.Serial(sys.argv[1], 57600) as port:
    port.write(bytes([0xF4, 2, 0, 0xF4, 10, 0, 0xF4, 11, 0, 0xD0, 1, 0xD1, 1]))
    if sys.argv[2] == "high":
        port.write(bytes([0xF0, 0x7A, 1, 0, 0xF7, 0xC0, 1, 0xC1, 1]))
    while True:
        command, bits, _ = port.read(3)
        if command == 0x90:
            port.write(b"\x91\x01\x00" if bits & 4 else b"\x91\x00\x00")
