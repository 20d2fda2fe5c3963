from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from rigloop import DigitalOut, Dispenser, Task, Valve, at, state, stay
from rigloop.core.outputs import Limits
from rigloop.core.time import ns
from tests.core.driving import PELLET, Run

WATER = PELLET._replace(volume_ul=4.0, calibration=((2.0, 0.02), (6.0, 0.1)))


def scripted(*steps):
    """A task that runs each (time, function of the task)."""

    class Scripted(Task):
        light: DigitalOut
        pellet: Dispenser
        water: Valve

        @state
        def only(self):
            rules = stay()
            for time_s, step in steps:
                rules |= at(time_s, lambda step=step: step(self))
            return rules

    return Scripted


def script(*steps, limits=None, until_s=7300):
    limits = {"water": WATER, **(limits or {})}
    return Run(scripted(*steps), limits, duration_s=until_s).until(until_s)


def deliver(task):
    task.pellet.deliver()


def test_a_delivery_asked_for_too_soon_waits_its_turn():
    run = script((1, deliver), (1.1, deliver), (1.1, deliver), (3, deliver))
    assert [time_s for time_s, on in run.levels("pellet") if on] == [1, 1.25, 1.5, 3]
    assert run.rows("warning") == []


def test_a_runaway_task_gets_600_deliveries_in_each_hour_begun_and_each_refusal_is_logged():
    def flood(task):
        for _ in range(700):
            task.pellet.deliver()

    run = script((1, flood), (3000, deliver), (3600, flood))
    onsets = [time_s for time_s, on in run.levels("pellet") if on]
    assert (sum(each < 3600 for each in onsets), len(onsets)) == (600, 1200)
    assert len(run.rows("warning")) == 201


def test_two_deliveries_stay_two_pulses_even_with_no_least_interval():
    run = script((1, deliver), (1, deliver), limits={"pellet": PELLET._replace(min_interval_ns=0)})
    assert run.levels("pellet") == [(1, 1), (1.05, 0), (1.06, 1), (1.11, 0)]


def test_an_output_is_switched_off_at_its_longest_on_time_and_stays_off():
    steps = [
        (1, lambda t: t.light.on()),
        (5, lambda t: t.light.off()),
        (6, lambda t: t.light.pulse(9)),
    ]
    run = script(*steps, limits={"light": Limits(max_on_ns=ns(2))})
    assert run.levels("light") == [(1, 1), (3, 0), (6, 1), (8, 0)]
    assert len(run.rows("warning")) == 2


def test_a_delayed_pulse_outlives_nothing_but_the_session():
    run = script(
        (1, lambda t: t.light.pulse(0.01, delay_s=2)), (4, lambda t: t.light.pulse(9)), until_s=5
    )
    assert run.levels("light") == [(3, 1), (3.01, 0), (4, 1), (5, 0)]


def test_a_board_that_times_a_pulse_is_told_when_it_no_longer_holds():
    run = script((1, lambda t: t.light.pulse(1)), (1.5, lambda t: t.light.pulse(1)))
    told = [(e.kind, e.value, e.for_ns) for e in run.log if e.name == "light"]
    assert told == [("output", 1, ns(1)), ("prolong", 1, ns(1)), ("output", 0, None)]


def test_a_pulse_that_began_late_keeps_its_length_and_its_interval():
    run = Run(scripted(), {"water": WATER})
    run.feed(1, "command", "reward", {"port": "pellet"}).feed(1, "late", "pellet", ns(0.08))
    run.feed(1.1, "command", "reward", {"port": "pellet"}).until(2)
    assert run.levels("pellet") == [(1, 1), (1.13, 0), (1.33, 1), (1.38, 0)]


def test_a_valve_opens_for_its_calibrated_time_and_totals_its_water():
    volumes = [None, 3, 50]
    run = script(*[(1 + i, lambda t, ul=ul: t.water.deliver(ul)) for i, ul in enumerate(volumes)])
    assert run.levels("water") == [(1, 1), (1.06, 0), (2, 1), (2.04, 0)]
    assert run.rows("measure")[-1] == (2, "water_ul", 7)
    assert "outside its calibration" in run.rows("warning")[0][2]


ACTS = {
    "on": lambda task: task.light.on(),
    "off": lambda task: task.light.off(),
    "hold": lambda task: task.light.hold(),
    "short": lambda task: task.light.pulse(0.1),
    "long": lambda task: task.light.pulse(2, delay_s=0.2),
    "deliver": deliver,
}


@given(st.lists(st.tuples(st.integers(0, 60), st.sampled_from(sorted(ACTS))), max_size=40))
def test_whatever_a_task_does_the_limits_hold_and_the_outputs_end_idle(acts):
    light = Limits(max_on_ns=ns(0.5), min_interval_ns=ns(0.3), max_per_hour=5)
    steps = [(tenth / 10, ACTS[name]) for tenth, name in acts]
    run = script(*steps, limits={"light": light}, until_s=6)
    for port, longest_s, least_s in (("light", 0.5, 0.3), ("pellet", 0.05, 0.25)):
        times_s, levels = zip(*run.levels(port), strict=True) if run.levels(port) else ((), ())
        assert levels == (1, 0) * (len(levels) // 2)
        ons, offs = times_s[::2], times_s[1::2]
        assert all(0 < off - on <= longest_s + 1e-9 for on, off in zip(ons, offs, strict=True))
        assert all(second - first >= least_s - 1e-9 for first, second in pairwise(ons))
    assert len(run.levels("light")) <= 2 * 5


def test_the_least_interval_of_a_held_output_counts_from_its_real_onset():
    limits = {"water": WATER, "light": Limits(max_on_ns=ns(0.1), min_interval_ns=ns(0.24))}
    steps = [(1, ACTS["on"]), (1.05, ACTS["off"]), (1.25, ACTS["on"]), (1.3, ACTS["off"])]
    run = Run(scripted(*steps), limits).until(1).feed(1, "late", "light", ns(0.2)).until(2)
    assert (run.levels("light"), len(run.rows("warning"))) == ([(1, 1), (1.05, 0)], 1)
    assert next(event.for_ns for event in run.log if event.kind == "output") == ns(0.1)


def test_off_calls_off_a_pulse_that_is_still_to_come():
    assert script((1, ACTS["long"]), (1.1, ACTS["off"])).levels("light") == []


def test_finishing_does_not_wait_for_an_output_that_was_switched_on():
    run = script((3, ACTS["on"]), (3, ACTS["short"]), (3, lambda task: task.finish))
    assert (run.levels("light"), run.engine.status) == ([(3, 1), (3.1, 0)], "complete")
