"""The tables of a Pavlovian experiment's file, and the ports that they need."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rigloop.configs.schema import Schema
from rigloop.core.errors import suggest
from rigloop.core.ports import Aversive, DigitalIn, DigitalOut, Dispenser, Port

PortName = Annotated[str, Field(pattern=r"^[\w-]+$")]
Span = Annotated[float, Field(ge=0.001, le=86_400)]
Pause = Annotated[float, Field(ge=0, le=86_400)]


class Cue(DigitalOut):
    """Never a line that the rig marks as a shock or a puff."""

    kinds = ("output",)


class Shock(Aversive):
    kinds = ("shock",)


class Puff(Aversive):
    kinds = ("puff",)


OUTCOME_PORTS: dict[str, type[Port]] = {"reward": Dispenser, "shock": Shock, "puff": Puff}


class Outcome(Schema):
    """No kind is a plain output, so none escapes the safeguards of its kind."""

    kind: Literal["reward", "shock", "puff"]
    for_s: Span | None = None

    @model_validator(mode="after")
    def _has_its_length(self) -> Self:
        if self.kind == "reward" and self.for_s is not None:
            raise ValueError("the rig file sets a reward's size. Leave out for_s.")
        if self.kind != "reward" and self.for_s is None:
            raise ValueError(f"a {self.kind} needs its length. Add for_s.")
        return self


class TrialType(Schema):
    cues: tuple[PortName, ...] = ()
    cue_s: Span = 10
    outcome: PortName | None = None
    outcome_at_s: Annotated[float, Field(ge=-86_400, le=86_400)] | None = None
    """From the cues' onset. By default, as they end."""
    probability: Annotated[float, Field(ge=0, le=1)] = 1

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.outcome is None and (self.outcome_at_s is not None or self.probability != 1):
            raise ValueError("it has no outcome to time or to give by chance. Add `outcome`.")
        return self

    @property
    def lag_s(self) -> float:
        """From the cues' onset to the outcome."""
        return self.cue_s if self.outcome_at_s is None else self.outcome_at_s

    @property
    def cues_at_s(self) -> float:
        """From the trial's start, which is the outcome's if that comes first."""
        return max(0, -self.lag_s)

    @property
    def window_s(self) -> float:
        """For how long after the cues' onset a response is counted."""
        return self.lag_s if self.lag_s > 0 else self.cue_s

    def length_s(self, outcomes: Mapping[str, Outcome]) -> float:
        outcome_s = outcomes[self.outcome].for_s or 0 if self.outcome else 0
        return self.cues_at_s + max(self.cue_s, self.lag_s + outcome_s)


class Phase(Schema):
    name: str
    trials: Annotated[dict[str, Annotated[int, Field(ge=0, le=10_000)]], Field(max_length=100)]
    """How many of each type."""
    shuffle: bool = True
    context: tuple[PortName, ...] = ()
    """Outputs that are on throughout."""
    wait_s: Pause = 0
    """Before its first interval."""


def needed_ports(
    phases: Sequence[Phase],
    trial_types: Mapping[str, TrialType],
    outcomes: Mapping[str, Outcome],
    response: str,
) -> dict[str, type[Port]]:
    """Raises ValueError for a name that is unknown, or that is used for two things."""
    uses: list[tuple[str, str, type[Port]]] = [(response, "response", DigitalIn)] * bool(response)
    for phase in phases:
        uses += [(port, "context", Cue) for port in phase.context]
        for name in phase.trials:
            if name not in trial_types:
                nearest = suggest(name, trial_types)
                raise ValueError(f"the phase '{phase.name}' has no trial type '{name}'. {nearest}")
            uses += [(port, "cue", Cue) for port in trial_types[name].cues]
            if (port := trial_types[name].outcome) is None:
                continue
            if port not in outcomes:
                raise ValueError(
                    f"the trial type '{name}' has the outcome '{port}', which is not in "
                    f"[settings.outcomes]. Add it there with its kind: reward, shock or puff."
                )
            uses.append((port, "outcome", OUTCOME_PORTS[outcomes[port].kind]))
    roles = dict.fromkeys(outcomes, "outcome")
    for port, role, _ in uses:
        if roles.setdefault(port, role) != role:
            raise ValueError(f"'{port}' is used as both {roles[port]} and {role}. Use two ports.")
    return {port: port_type for port, _, port_type in uses}
