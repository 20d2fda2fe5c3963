import pytest

from rigloop.testing import Bench


def choose(box, *, rightly):
    box.wait_for("ready")
    box.poke("centre", for_s=0.25)
    (lit,) = [side for side in (0, 1) if box.is_on(f"cues[{side}]")]
    box.poke(f"sides[{lit if rightly else 1 - lit}]")
    return lit


def test_an_error_repeats_the_side_until_it_is_corrected_and_only_first_tries_are_scored():
    box = Bench("two-choice", rig="two-choice")
    for _ in range(5):
        sides = [choose(box, rightly=rightly) for rightly in (False, False, True)]
        assert len(set(sides)) == 1
    choose(box, rightly=True)
    assert [each["correction"] for each in box.trials] == [False, True, True] * 5 + [False]
    assert box.measures["accuracy"] == pytest.approx(1 / 6)
    assert box.trials[0]["response_time_s"] == pytest.approx(0.25)
    for index, side in enumerate(("left", "right")):
        earned = [each for each in box.trials if each["correct"] and each["side"] == side]
        assert box.deliveries(f"rewards[{index}]") == len(earned) > 0


def test_without_correction_trials_the_side_is_drawn_afresh():
    box = Bench("two-choice", correction_trials=False)
    assert {choose(box, rightly=False) for _ in range(20)} == {0, 1}


def test_a_choice_never_made_is_no_error_and_the_last_reward_ends_the_session():
    box = Bench("two-choice", max_rewards=1)
    box.poke("centre")
    box.wait_for("omission")
    assert box.measures["accuracy"] is None
    choose(box, rightly=True)
    box.wait(2)
    assert (box.status, box.measures["accuracy"]) == ("complete", 1)


def test_go_no_go_scores_the_four_outcomes_and_waters_only_hits():
    rig = Bench("go-no-go", rig="go-no-go", max_trials=16, window_s=0.5, quiet_s=0.2, timeout_s=1)
    expected = []
    for trial in range(16):
        rig.wait_for("grace")
        rig.poke("lick", for_s=0.05)  # too soon to be an answer
        rig.wait(0.25)
        licks, go = trial % 2, rig.trials[-1]["direction_deg"] == 0
        if licks:
            rig.poke("lick")
        expected.append([["correct_rejection", "false_alarm"], ["miss", "hit"]][go][licks])
    rig.wait(10)
    assert rig.status == "complete"
    assert [each["outcome"] for each in rig.trials] == expected
    assert len(set(expected)) == 4
    assert rig.deliveries("water") == expected.count("hit")
    first = rig.trials[1]
    licks_s = [e.time_ns / 1e9 for e in rig.events if e.kind == "input" and e.value]
    assert first["stimulus_on_s"] + first["response_time_s"] == pytest.approx(licks_s[2], abs=1e-6)
    assert first["stimulus_off_s"] - first["stimulus_on_s"] == pytest.approx(0.3, abs=0.04)


def test_d_prime_for_one_hit_and_one_correct_rejection():
    rig = Bench("go-no-go", go_probability=1)
    rig.wait_for("window")
    rig.poke("lick")
    assert rig.measures["d_prime"] is None
    rig.set(go_probability=0)
    rig.wait_for("withheld")
    rig.wait(0.01)
    assert rig.measures["d_prime"] == pytest.approx(2 * 0.67449, abs=1e-4)  # z(0.75) − z(0.25)


def test_licking_puts_the_grating_off():
    rig = Bench("go-no-go", quiet_s=2)
    for _ in range(3):
        rig.wait(1.5)
        rig.poke("lick", for_s=0.1)
    assert rig.wait_for("grating") == pytest.approx(1.9)


def test_five_choice_tells_every_kind_of_response_apart():
    box = Bench("five-choice", rig="five-choice", max_trials=4)

    def lit_hole():
        if box.state != "reward":  # Collecting the pellet starts the next trial.
            box.wait_for("ready")
        box.poke("magazine")
        assert box.wait_for("stimulus") == 5
        (hole,) = [hole for hole in range(5) if box.is_on(f"lights[{hole}]")]
        return hole

    hole = lit_hole()
    box.wait(3)
    assert not box.is_on(f"lights[{hole}]")
    for _ in range(3):
        box.poke(f"holes[{hole}]")
        box.wait(0.4)
    box.poke(f"holes[{(lit_hole() + 1) % 5}]")
    assert not box.is_on("house_light")
    lit_hole()
    assert box.wait_for("timeout") == 6
    box.wait_for("ready")
    box.poke("magazine")
    box.poke("holes[0]")
    box.wait(5)
    assert [each["outcome"] for each in box.trials] == [
        "correct",
        "incorrect",
        "omission",
        "premature",
    ]
    assert box.trials[0]["response_time_s"] == pytest.approx(3)
    assert box.trials[0]["collection_time_s"] == pytest.approx(1.5)
    assert (box.task.perseverative, box.deliveries("pellet"), box.status) == (2, 1, "complete")
    assert box.measures == {"accuracy": 1 / 2, "omission_rate": 1 / 3, "premature_rate": 1 / 4}
