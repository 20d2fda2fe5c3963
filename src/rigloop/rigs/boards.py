"""A plan's boards."""

from rigloop.configs.wiring import TreadmillWire
from rigloop.core.errors import BadInput
from rigloop.drivers.board import Board
from rigloop.rigs.matching import VIRTUAL
from rigloop.rigs.plan import Plan

TREADMILL_SIGNALS = ("speed", "position")


def make_boards(plan: Plan) -> dict[str, Board]:
    """The real boards, unopened. Each refuses wiring that it cannot do."""
    drivers = plan.drivers(Board)  # type: ignore[type-abstract]
    for port, wire in plan.wires.items():
        if wire.device not in drivers and plan.devices[wire.device]["driver"] != VIRTUAL:
            raise BadInput(
                f"{plan.rig_path}: ports.{port} is on '{wire.device}', which has no pins."
            )
    return {
        name: driver(name, settings, {k: w for k, w in plan.wires.items() if w.device == name})
        for name, (driver, settings) in drivers.items()
    }


def essential_devices(plan: Plan) -> set[str]:
    """Those that the task acts through or on. Any other is only recorded, and can be lost."""
    used = {plan.wires[port].device for port in plan.task_ports if port in plan.wires}
    if any(source in TREADMILL_SIGNALS for source in plan.signals.values()):
        used |= {wire.device for wire in plan.wires_of(TreadmillWire).values()}
    return used
