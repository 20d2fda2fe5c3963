import numpy as np
import pytest

from rigloop import (
    DigitalIn,
    DigitalOut,
    Dispenser,
    Signal,
    Task,
    after,
    at,
    every,
    measure,
    state,
    stay,
    variable,
    when,
)
from rigloop.core.time import ns
from tests.core.driving import Run


class PokeForFood(Task):
    poke: DigitalIn
    light: DigitalOut
    pellet: Dispenser

    duration_s: float = 600
    pause_s: float = 10
    window_s: float = 5

    @state
    def pause(self):
        return after(self.pause_s, self.cue)

    @state
    def cue(self):
        self.light.hold()
        return when(self.poke.onset, self.reward) | after(self.window_s, self.pause)

    @state
    def reward(self):
        self.pellet.deliver()
        return when(self.poke.offset, self.pause)


def one_state(body, **fields):
    """A task with the usual ports, whose first state is `body` and whose second is `other`."""
    ports = {"poke": DigitalIn, "light": DigitalOut, "pellet": Dispenser, "speed": Signal}

    def first(self):
        return body(self)

    def other(self):
        return stay()

    members = {"__annotations__": ports, "first": state(first), "other": state(other), **fields}
    return type("OneState", (Task,), members)


def test_a_poke_in_the_window_earns_a_pellet():
    run = Run(PokeForFood).poke(12, 12.5).until(20)
    assert run.states == [(0, "pause"), (10, "cue"), (12, "reward"), (12.5, "pause")]
    assert run.levels("light") == [(10, 1), (12, 0)]
    assert run.levels("pellet") == [(12, 1), (12.05, 0)]


def test_timers_count_from_when_they_were_due_however_late_the_engine_is_woken():
    run = Run(PokeForFood, pause_s=0.1, window_s=0.2).until(7.77).until(599.95)
    cues = [event.time_ns for event in run.log if event.name == "cue"]
    assert cues == list(range(100_000_000, 600_000_000_000, 300_000_000))


def test_on_a_tie_the_timer_comes_before_the_input():
    assert Run(PokeForFood).poke(15, 16).levels("pellet") == []
    assert Run(PokeForFood).poke(10, 11).levels("pellet")[0] == (10, 1)


def test_the_end_comes_before_any_other_timer_and_switches_everything_off():
    assert Run(PokeForFood, duration_s=10).until(99).levels("light") == []
    run = Run(PokeForFood, duration_s=12).poke(13, 14)
    assert run.levels("light") == [(10, 1), (12, 0)]
    assert (run.engine.status, run.rows("input")) == ("complete", [])


def test_each_output_names_its_cause():
    run = Run(PokeForFood).poke(12, 13)
    outputs = [event for event in run.log if event.kind == "output" and event.value]
    assert [run.log[event.cause].name for event in outputs] == ["pause", "poke"]


def test_the_time_an_input_is_seen_never_decreases():
    run = Run(PokeForFood).until(10).feed(9, "input", "poke", 1, real_ns=ns(9))
    assert run.rows("input") == [(10, "poke", 1)]


def test_an_output_held_by_two_states_in_a_row_does_not_blink():
    class Steady(PokeForFood):
        @state
        def reward(self):
            self.light.hold()
            return super().reward() | after(1, self.pause)

    run = Run(Steady).feed(12, "input", "poke", 1).until(14)
    assert run.levels("light") == [(10, 1), (13, 0)]
    assert run.levels("pellet") == [(12, 1), (12.05, 0)]


def test_a_reaction_leaves_the_state_and_its_timers_alone():
    def count(self):
        self.licks += 1
        return self.other if self.licks == self.enough else None

    def first(self):
        return when(self.poke.onset, self.count) | after(5, self.other)

    task = one_state(first, count=count, licks=variable(0), enough=3)
    run = Run(task).poke(1, 2).poke(3, 4).until(9)
    assert run.states == [(0, "first"), (5, "other")]
    assert run.rows("variable") == [(0, "licks", 0), (1, "licks", 1), (3, "licks", 2)]
    assert Run(task, enough=2).poke(1, 2).poke(3, 4).states[-1] == (3, "other")


def test_rules_set_with_meanwhile_span_states_until_cancelled():
    class Blocks(PokeForFood):
        def on_start(self):
            ticking = self.meanwhile(every(4, self.pellet.deliver))
            self.meanwhile(at(13, ticking.cancel))

    onsets = [time_s for time_s, on in Run(Blocks).until(60).levels("pellet") if on]
    assert onsets == [4, 8, 12]


def test_a_state_takes_arguments_and_a_group_says_which_input_changed():
    class Choice(Task):
        holes = DigitalIn.group(3)
        lights = DigitalOut.group(3)

        @state
        def wait(self):
            return when(self.holes.onset, lambda: self.lit(self.holes.last))

        @state
        def lit(self, index):
            self.lights[index].hold()
            return when(self.holes[index].offset, self.wait)

    run = Run(Choice).poke(1, 2, "holes[2]").poke(3, 4, "holes[0]")
    expected = [(1, "lights[2]", 1), (2, "lights[2]", 0), (3, "lights[0]", 1), (4, "lights[0]", 0)]
    assert run.rows("output") == expected


def test_an_input_that_is_on_at_the_start_has_a_level_but_no_onset():
    task = one_state(
        lambda self: self.other if self.poke.is_on else when(self.poke.onset, self.other)
    )
    assert Run(task, levels={"poke": 1}).states == [(0, "first"), (0, "other")]
    assert Run(task, levels={"poke": 0}).until(5).states == [(0, "first")]


class Runs(Task):
    speed: Signal

    @state
    def wait(self):
        return after(2, self.watch)

    @state
    def watch(self):
        return when(self.speed.above(1.0), self.running)

    @state
    def running(self):
        return stay()


@pytest.mark.parametrize(
    ("time_s", "value", "entered_s"),
    [(1.9, 5.0, 2), (1.0, 5.0, None), (2.5, 5.0, 2.5), (2.5, 1.0, None), (2.5, None, None)],
    ids=["already true on entry", "stale", "crossing", "equal", "unknown"],
)
def test_above_needs_a_fresh_known_value(time_s, value, entered_s):
    run = Run(Runs).feed(time_s, "signal", "speed", value).until(9)
    assert {name: time_s for time_s, name in run.states}.get("running") == entered_s


def test_a_result_that_arrives_long_after_its_data_is_already_stale():
    assert Run(Runs).feed(5, "signal", "speed", 9.0, real_ns=ns(3)).engine.state == "watch"


def test_a_threshold_reaction_fires_on_each_crossing_not_on_each_value():
    run = Run(one_state(lambda self: when(self.speed.above(1), self.pellet.deliver)))
    for tenth, value in enumerate([0, 2, 3, 4, 4, 0, 2, 2]):
        run.feed(1 + tenth / 10, "signal", "speed", value)
    assert [time_s for time_s, on in run.levels("pellet") if on] == [1.1, 1.6]


def test_finishing_waits_for_the_last_reward_and_closes_the_trial():
    def first(self):
        self.start_trial(side="left", level=np.int64(3))
        self.pellet.deliver()
        self.pellet.deliver()
        self.finish()

    run = Run(one_state(first)).until(9)
    assert run.levels("pellet") == [(0, 1), (0.05, 0), (0.25, 1), (0.3, 0)]
    assert run.rows("end") == [(0.3, "complete", "The task finished.")]
    assert run.rows("trial_value") == [(0, "side", "left"), (0, "level", 3)]
    assert [name for _, name, _ in run.rows("trial")] == ["start", "stop"]


def test_a_trial_that_the_end_interrupts_is_marked():
    run = Run(one_state(lambda self: self.start_trial() or stay())).feed(3, "command", "stop")
    assert (run.engine.status, run.rows("trial")[-1]) == ("stopped", (3, "cut_off", None))


def test_a_measure_is_missing_until_it_has_a_denominator_and_cannot_stop_the_task():
    class Measured(PokeForFood):
        @measure
        def per_second(self):
            return 6 / self.trial_number

        @measure
        def broken(self):
            raise KeyError("oops")

        @state
        def reward(self):
            self.start_trial()
            return self.pause

    run = Run(Measured).poke(11, 12).poke(22, 23)
    assert [value for _, name, value in run.rows("measure") if name == "per_second"] == [None, 6, 3]
    assert (run.engine.status, len(run.rows("warning"))) == (None, 1)


def test_a_changed_setting_is_logged_and_a_changed_duration_moves_the_end():
    run = Run(PokeForFood).feed(1, "command", "set", {"key": "duration_s", "value": 3}).until(99)
    assert run.rows("setting") == [(1, "duration_s", 3)]
    assert run.rows("end")[0][:2] == (3, "complete")


def test_a_manual_reward_is_told_from_an_earned_one():
    run = Run(PokeForFood).feed(1, "command", "reward", {"port": "pellet"}).poke(11, 12)
    assert run.rows("delivery") == [(1, "pellet", "manual"), (11, "pellet", "earned")]


def test_the_seed_fixes_the_randomness():
    task = one_state(lambda self: after(self.rng.uniform(1, 2), self.other))
    first, same, other = (Run(task, seed=seed).until(3).states for seed in (1, 1, 2))
    assert first == same != other


def test_an_exception_fails_the_session_with_the_users_line_and_no_output_on():
    def crash(self):
        self.pellet.deliver()
        return 1 / 0

    def first(self):
        self.light.on()
        return after(1, self.crash)

    run = Run(one_state(first, crash=crash)).until(2)
    assert run.rows("output") == [(0, "light", 1), (1, "light", 0)]
    assert run.engine.status == "failed"
    assert "return 1 / 0" in run.reason
    assert 'engine.py", line' not in run.reason.replace("test_engine", "")


@pytest.mark.parametrize(
    ("slip", "told"),
    [
        (lambda self: after(1, self.other) or after(2, self.other), "with `|`"),
        (lambda self: None, "`return` missing"),
        (lambda self: (after(1, self.other), after(2, self.other)), "joined by `|`"),
        (lambda self: when(self.poke, self.other), "self.poke.onset"),
        (lambda self: when(self.poke.onset, "other"), "no quotes"),
        (lambda self: after(self.other, 1), "time in seconds"),
        (lambda self: after(-1, self.other), "0 or more"),
        (lambda self: after(float("nan"), self.other), "0 or more"),
        (lambda self: self.other if self.poke else stay(), "is_on"),
        (lambda self: setattr(self, "light", True), "is a port"),
        (lambda self: self.record(side=1), "start_trial"),
        (lambda self: after(0, self.first), "round and round"),
        (lambda self: after(1e-9, self.first), "round and round"),
        (lambda self: self.first, "round and round"),
        (lambda self: after(1, lambda: self.on_end), "'on_end' is used as a state"),
        (lambda self: after(1, lambda: after(1, self.other)), "@state"),
        (lambda self: after(1, lambda: [self.other(), None][1]), "return self.other"),
    ],
)
def test_a_slip_is_a_clear_error_and_not_a_hang(slip, told):
    run = Run(one_state(slip)).until(5)
    assert run.engine.status == "failed"
    assert told in run.reason.splitlines()[0]


def test_timeouts_that_are_always_cancelled_do_not_pile_up():
    run = Run(one_state(lambda self: when(self.poke.onset, self.first) | after(9999, self.other)))
    run.task.meanwhile(after(9000, run.task.other))
    for index in range(5000):
        run.feed(index / 10, "input", "poke", 1)
    assert len(run.engine.timeline._timers) < 1500
