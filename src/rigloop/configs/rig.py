"""A rig file: what is wired where."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigloop.configs.schema import Schema, parse_toml, read_text, validate
from rigloop.configs.shipped import locate
from rigloop.configs.wiring import WIRES, Wire
from rigloop.core.errors import BadInput, suggest

Table = dict[str, Any]

KIND_BY_KEY = {
    "calibration": "valve",
    "cm_per_turn": "treadmill",
    "mean_interval_s": "sync",
    "pulse_s": "dispenser",
    "max_on_s": "output",
    "min_interval_s": "output",
    "max_per_hour": "output",
    "rate_hz": "analog",
}
KIND_BY_NAME = {
    "light": "output",
    "lights": "output",
    "house_light": "output",
    "houselight": "output",
    "led": "output",
    "tone": "output",
    "buzzer": "output",
    "valve": "output",
    "pellet": "dispenser",
    "shock": "shock",
    "puff": "puff",
    "treadmill": "treadmill",
}


class RigTables(Schema):
    name: str | None = None
    description: str = ""
    devices: dict[str, Table] = {}
    ports: dict[str, Any] = {}


class Rig(Schema):
    """A rig file as it was read. What its ports are for depends on the task."""

    name: str
    path: Path | None = None
    text: str = ""
    devices: dict[str, Table] = {}
    ports: dict[str, Table] = {}
    """A list of ports is spread out as `holes[0]`, `holes[1]` and so on."""

    @property
    def where(self) -> str:
        return str(self.path or self.name)


def read_rig(name: str) -> Rig:
    """A shipped rig or a rig file."""
    path = locate("rig", name)
    text = read_text(path)
    tables = validate(RigTables, parse_toml(text, str(path)), str(path))
    ports: dict[str, Table] = {}
    for port, entry in tables.ports.items():
        if not re.fullmatch(r"[\w-]+", port):
            raise BadInput(
                f"{path}: the port name '{port}' may hold only letters, digits, _ and -."
            )
        members = {port: entry}
        if isinstance(entry, list):
            members = {f"{port}[{index}]": each for index, each in enumerate(entry)}
        if not all(isinstance(each, dict) for each in members.values()):
            raise BadInput(f'{path}: write the port as {port} = {{ device = "board", pin = 2 }}.')
        ports |= members
    return Rig(
        name=tables.name or path.stem, path=path, text=text, devices=tables.devices, ports=ports
    )


def guess_kind(name: str, entry: Mapping[str, Any]) -> str:
    """The kind of a port whose entry does not say: by its keys, then its name, else an input."""
    by_name = KIND_BY_NAME.get(name.partition("[")[0], "input")
    if by_name in ("shock", "puff"):
        return by_name
    by_key = next((kind for key, kind in KIND_BY_KEY.items() if key in entry), by_name)
    return by_name if (by_key, by_name) == ("output", "dispenser") else by_key


def make_wire(name: str, entry: Mapping[str, Any], where: str) -> Wire:
    """A port's entry, which by now has its `kind`, validated."""
    kind = str(entry["kind"])
    if kind not in WIRES:
        raise BadInput(f"{where}: ports.{name}.kind cannot be '{kind}'. {suggest(kind, WIRES)}")
    return validate(WIRES[kind], entry, where, f"ports.{name}")
