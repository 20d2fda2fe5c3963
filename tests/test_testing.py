import pytest

from rigloop import (
    DigitalIn,
    DigitalOut,
    Dispenser,
    Grating,
    Screen,
    Signal,
    Task,
    after,
    measure,
    state,
    stay,
    when,
)
from rigloop.core.errors import BadInput
from rigloop.testing import Bench, TaskFailed


class Lamp(Task):
    poke: DigitalIn
    light: DigitalOut
    pellet: Dispenser

    duration_s: float = 100
    lit_s: float = 5
    share: float = 1

    @state
    def dark(self):
        return when(self.poke.onset, self.passing)

    @state
    def passing(self):
        return self.lit

    @state
    def lit(self):
        self.light.hold()
        self.pellet.deliver()
        return after(self.lit_s / self.share, self.dark)

    @measure
    def first_letter(self):
        return "abc"[int(self.lit_s) // 50]


class RunToSee(Task):
    speed: Signal
    screen: Screen

    @state
    def still(self):
        return when(self.speed.above(1), self.asked)

    @state
    def asked(self):
        self.screen.show(Grating())
        return when(self.screen.flipped, self.seen)

    @state
    def seen(self):
        return stay()


def test_time_passes_only_when_the_test_waits():
    box = Bench(Lamp, lit_s=2)
    box.wait(7)
    box.poke("poke", for_s=0.5)
    assert (box.now_s, box.state, box.pulses("light")) == (7.5, "lit", [(7, None)])
    assert box.wait_for("dark") == 1.5
    assert box.pulses("light") == [(7, 9)]
    box.wait(1000)
    assert (box.now_s, box.status) == (100, "complete")
    with pytest.raises(TaskFailed, match="already ended"):
        box.poke("poke")


def test_the_rig_files_polarity_and_limits_apply(tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text("""
        [devices.board]
        driver = "firmata"
        port = "COM3"
        [ports]
        poke = { device = "board", pin = 2, active = "low" }
        light = { device = "board", pin = 8, max_on_s = 1 }
        pellet = { device = "board", pin = 9, max_per_hour = 1 }
    """)
    box = Bench(Lamp, rig=rig)
    for _ in range(2):
        box.poke("poke", for_s=10)
        box.wait(10)
    assert box.pulses("light") == [(0, 1), (20, 21)]
    assert box.deliveries("pellet") == 1
    assert any("max_per_hour" in each for each in box.warnings)


def test_an_exception_fails_the_test_with_the_tasks_own_line():
    box = Bench(Lamp, share=0)
    with pytest.raises(TaskFailed, match=r"(?s)ZeroDivisionError.*self.lit_s / self.share"):
        box.poke("poke")


def test_an_exception_in_a_measure_fails_the_test():
    with pytest.raises(TaskFailed, match="IndexError"):
        Bench(Lamp, lit_s=500).wait(1)


def test_waiting_in_vain_fails_and_says_where_the_task_is():
    with pytest.raises(TaskFailed, match="at 3 s: running, in the state 'dark'"):
        Bench(Lamp).wait_for("lit", within_s=3)


def test_a_setting_can_change_during_the_session():
    box = Bench(Lamp)
    box.set(lit_s=1)
    box.poke("poke", for_s=2)
    box.stop()
    assert (box.pulses("light"), box.status) == ([(0, 1)], "stopped")


def test_signals_are_the_tests_to_set_and_the_screen_flips():
    rig = Bench(RunToSee)
    rig.wait(60)
    assert rig.state == "still"
    rig.signal("speed", 3)
    assert 0 < rig.wait_for("seen") < 3 / 60


def test_a_shipped_experiment_runs_with_its_online_measures():
    box = Bench("holebox")
    box.wait_for("cue")
    box.wait(2)
    box.poke("poke")
    box.stop()
    assert box.measures["response_time_s"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("slip", "fix"),
    [
        (lambda box: box.poke("pok"), "poke"),
        (lambda box: box.is_on("lite"), "light"),
        (lambda box: box.deliveries("light"), "pellet"),
        (lambda box: box.wait_for("drak"), "dark"),
        (lambda box: Bench(Lamp, lit=3), "lit_s"),
    ],
)
def test_a_misspelt_name_is_an_error_and_never_a_passing_assertion(slip, fix):
    with pytest.raises(BadInput, match=fix):
        slip(Bench(Lamp))
