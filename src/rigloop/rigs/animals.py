"""Chooses a rehearsal's virtual animal."""

from rigloop.configs.wiring import InputWire, RewardWire
from rigloop.core.errors import BadInput
from rigloop.core.parts import Part
from rigloop.core.seeds import random_stream
from rigloop.models.responders import Scripted, random_moves
from rigloop.models.sarsa import SarsaMouse
from rigloop.rigs.plan import Plan
from rigloop.storage.inputs import read_inputs

PAPER_STEP_S = 0.5


def virtual_animal(plan: Plan) -> Part:
    """By default the paper's mouse for a task with a hole-box's ports, and else a random one."""
    sim, inputs = plan.sim, plan.wires_of(InputWire)
    if sim.inputs:
        return Scripted(read_inputs(sim.inputs, inputs))
    rng = random_stream(plan.seed, "animal")
    used = [port for port in inputs if port in plan.task_ports]
    in_a_hole_box = (
        used == ["poke"]
        and {"light", "pellet"} <= plan.task_ports
        and isinstance(plan.wires.get("pellet"), RewardWire)
    )
    if sim.animal == "sarsa" and not in_a_hole_box:
        raise BadInput('The SARSA mouse needs the ports poke, light and pellet. Try "random".')
    if sim.animal in ("auto", "sarsa") and in_a_hole_box:
        step_s = plan.settings.get("step_s") or PAPER_STEP_S
        learning = {"alpha": sim.alpha, "beta": sim.beta, "gamma": sim.gamma}
        return SarsaMouse(rng, **learning, step_s=step_s, q=sim.q)
    return Scripted(random_moves(rng, [] if sim.animal == "none" else used, sim.response_rate_hz))
