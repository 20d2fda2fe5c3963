"""The part of `rigloop check` that a person at the terminal drives."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from math import inf

import numpy as np

from rigloop.cli.progress import progress_bar
from rigloop.configs.wiring import OutputWire, TreadmillWire, ValveWire, Wire
from rigloop.core.errors import BadInput, RigloopError, suggest
from rigloop.rigs.checking.bench import Bench
from rigloop.rigs.checking.calibration import treadmill_keys, valve_keys

HELP = """Inputs are shown as they change. Type a command:
  fire PORT [SECONDS]        pulse an output, or give one reward
  flush PORT [SECONDS]       hold a valve open (5 s by default)
  calibrate PORT [COUNT]     a valve (100 openings a point) or the treadmill (5 turns)
  quit"""


def converse(bench: Bench) -> None:
    print(HELP)
    quiet, over = threading.Event(), threading.Event()
    threading.Thread(target=_show_inputs, args=(bench, quiet, over), daemon=True).start()
    with suppress(EOFError, KeyboardInterrupt):
        while (words := input("> ").split())[:1] != ["quit"]:
            try:
                if words[:1] == ["calibrate"]:
                    quiet.set()
                _obey(bench, words)
            except RigloopError as error:
                print(error)
            quiet.clear()
    over.set()


def _show_inputs(bench: Bench, quiet: threading.Event, over: threading.Event) -> None:
    shown = ""
    while not over.wait(0.2):
        levels = [
            f"{port} {'ON' if on else 'off'} ({bench.onsets[port]})"
            for port, on in bench.is_on.items()
        ]
        line = "   ".join(levels + [f"{port} {v:.1f}" for port, v in list(bench.latest.items())])
        if line != shown and not quiet.is_set():
            print(f"\r{line}\n> ", end="", flush=True)
            shown = line
        while bench.troubles:
            print(f"\rwarning: {bench.troubles.pop(0)}\n> ", end="", flush=True)


def _obey(bench: Bench, words: list[str]) -> None:
    plan = bench.plan
    valves, treadmills = plan.wires_of(ValveWire), plan.wires_of(TreadmillWire)
    match words:
        case ["fire", port, *time_s]:
            _one_of(port, plan.wires_of(OutputWire))
            bench.pulse(port, _number(time_s[0]) if time_s else bench.usual_pulse_s(port))
        case ["flush", port, *time_s]:
            _one_of(port, valves)
            bench.pulse(port, _number(time_s[0]) if time_s else min(5, valves[port].max_on_s or 5))
        case ["calibrate", port, *given]:
            _one_of(port, {**valves, **treadmills})
            count = max(1, round(_number(given[0]))) if given else 100 if port in valves else 5
            calibrate = _calibrate_valve if port in valves else _calibrate_treadmill
            keys = calibrate(bench, port, count)
            print(f"Put these in the entry of '{port}' in {plan.rig_path}:\n  {keys}")
        case [_, *_]:
            print(HELP)


def _one_of(port: str, wires: Mapping[str, Wire]) -> None:
    if port not in wires:
        raise BadInput(f"That cannot be done with '{port}'. {suggest(port, wires)}")


def _number(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text.replace(",", "."))) < inf:
            return number
    raise BadInput(f"'{text}' is not a number above 0.")


def _calibrate_valve(bench: Bench, port: str, pulses: int) -> str:
    weighings = []
    longest_s = bench.plan.wires_of(ValveWire)[port].max_on_s or inf
    for open_s in sorted({min(bench.usual_pulse_s(port) * x, longest_s) for x in (0.5, 1, 2)}):
        input(f"Put an empty, weighed tube under '{port}', and press Enter. ")
        with progress_bar(f"{pulses} openings of {1000 * open_s:.0f} ms") as show:
            for done in range(pulses):
                bench.pulse(port, open_s)
                show(done + 1, pulses)
        weighings.append((open_s, _number(input("Grams of water in the tube: "))))
    return valve_keys(weighings, pulses)


def _calibrate_treadmill(bench: Bench, port: str, turns: int) -> str:
    with bench.recording(port) as blocks:
        input(f"Turn the encoder slowly forward by exactly {turns} turns, then press Enter. ")
    if not blocks:
        raise BadInput(f"No samples came from '{port}'. Check the device.")
    moved_cm = _number(input("How many cm did the running surface move in all? "))
    wire = bench.plan.wires_of(TreadmillWire)[port]
    return treadmill_keys(wire, np.concatenate(blocks), turns, moved_cm)
