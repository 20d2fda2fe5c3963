"""Rehearsed sessions for the tests of reports and exports."""

from rigloop.cli.main import main

HOSTILE = "<script>$x^$ =1+1 Δ</script>"
TASK = f"""
from rigloop import *

class Mine(Task):
    poke: DigitalIn
    pellet: Dispenser
    duration_s: float = 10
    label: str = {HOSTILE!r}

    @state
    def waiting(self):
        self.start_trial(trial_type=self.label[: 30 * (self.trial_number % 2)], tags=1, name="n")
        return when(self.poke.onset, self.reward)

    @state
    def reward(self):
        self.pellet.deliver()
        self.end_trial(wait_s=self.now_s, said=self.label)
        return self.waiting
"""


def run(out, experiment, *words, subject="m1"):
    common = ["--subject", subject, "--sim", "--fast", "--seed", "1", "--out", str(out)]
    assert main(["run", str(experiment), *common, *words]) == 0
    return max((out / subject).iterdir())
