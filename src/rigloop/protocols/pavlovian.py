"""Pavlovian conditioning: phases of trial types, each of cues and an outcome."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from rigloop.core.ports import Port
from rigloop.core.rules import Action, Rules, after, state, when
from rigloop.core.task import Task, measure
from rigloop.core.time import ns
from rigloop.protocols.pavlovian_design import (
    Outcome,
    Phase,
    PortName,
    Span,
    TrialType,
    needed_ports,
)


class Pavlovian(Task):
    """Nothing depends on what the animal does. Its responses are counted."""

    outcomes: dict[PortName, Outcome] = {}
    trial_types: dict[str, TrialType] = {}
    phases: Annotated[list[Phase], Field(max_length=100)] = []
    min_iti_s: Span = 20
    max_iti_s: Span = 40
    response: Annotated[str, Field(pattern=r"^[\w-]*$")] = ""

    def check_settings(self) -> None:
        if not any(count for phase in self.phases for count in phase.trials.values()):
            raise ValueError("there are no trials. Add [[settings.phases]] with its `trials`.")
        if self.min_iti_s > self.max_iti_s:
            raise ValueError("min_iti_s is above max_iti_s. Lower one or raise the other.")
        self.extra_ports()

    def extra_ports(self) -> Mapping[str, type[Port]]:
        return needed_ports(self.phases, self.trial_types, self.outcomes, self.response)

    def expected_duration_s(self) -> float:
        iti_s = (self.min_iti_s + self.max_iti_s) / 2
        trials_s = sum(
            count * (iti_s + self.trial_types[name].length_s(self.outcomes))
            for phase in self.phases
            for name, count in phase.trials.items()
        )
        return trials_s + sum(iti_s + phase.wait_s for phase in self.phases)

    def on_start(self) -> None:
        self._phases_begun = 0
        self._context: tuple[str, ...] = ()
        self._responses_ns: list[int] = []
        self._scored, self._cue_sum_hz, self._baseline_sum_hz = 0, 0.0, 0.0
        if self.response:
            self.meanwhile(when(self.port(self.response).onset, self._responded))

    def _responded(self) -> None:
        self._responses_ns.append(ns(self.port(self.response).changed_s))

    @state
    def phase(self) -> Rules | Action:
        if self._phases_begun >= len(self.phases):
            return self.finish
        phase = self.phases[self._phases_begun]
        self._phases_begun += 1
        names = [name for name, count in phase.trials.items() for _ in range(count)]
        order = self.rng.permutation(len(names)) if phase.shuffle else range(len(names))
        self._to_come = iter([(phase.name, names[i], self.trial_types[names[i]]) for i in order])
        for port in self._context:
            self.port(port).off()
        self._context = phase.context
        for port in self._context:
            self.port(port).on()
        return after(phase.wait_s, self.iti)

    @state
    def iti(self) -> Rules:
        iti_s = self.rng.uniform(self.min_iti_s, self.max_iti_s)
        upcoming = next(self._to_come, None)
        return after(iti_s, self.phase if upcoming is None else self.trial(*upcoming, iti_s))

    @state
    def trial(self, phase: str, name: str, kind: TrialType, iti_s: float) -> Rules:
        given = kind.outcome if self.rng.random() < kind.probability else None
        self.start_trial(phase=phase, trial_type=name, outcome=given or "none")
        started_s = self.now_s
        for port in kind.cues:
            self.port(port).pulse(kind.cue_s, delay_s=kind.cues_at_s)
        rules = after(kind.length_s(self.outcomes), lambda: self._score(kind, started_s, iti_s))
        return after(max(0, kind.lag_s), lambda: self._give(given)) | rules

    def _give(self, outcome: str | None) -> None:
        if outcome and (for_s := self.outcomes[outcome].for_s):
            self.port(outcome).pulse(for_s)
        elif outcome:
            self.port(outcome).deliver()

    def _score(self, kind: TrialType, started_s: float, iti_s: float) -> Action:
        if self.response:
            before_s = min(kind.window_s, iti_s)
            cue_hz = self._rate_hz(started_s + kind.cues_at_s, kind.window_s)
            baseline_hz = self._rate_hz(started_s - before_s, before_s)
            self.record(cue_rate_hz=cue_hz, baseline_rate_hz=baseline_hz)
            if kind.cues:
                self._scored += 1
                self._cue_sum_hz += cue_hz
                self._baseline_sum_hz += baseline_hz
        self.end_trial()
        return self.iti

    def _rate_hz(self, from_s: float, for_s: float) -> float:
        first, last = (bisect_left(self._responses_ns, ns(t)) for t in (from_s, from_s + for_s))
        return (last - first) / for_s

    @measure
    def trials(self) -> int:
        return self.trial_number

    @measure
    def cue_rate_hz(self) -> float:
        return self._cue_sum_hz / self._scored

    @measure
    def baseline_rate_hz(self) -> float:
        return self._baseline_sum_hz / self._scored
