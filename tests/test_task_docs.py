"""The manual's examples of tasks, tests, designs and loading, run as they are printed."""

import re
from pathlib import Path

import pytest

from rigloop.cli.main import main
from rigloop.rigs.checking.task_check import diagram_text
from rigloop.rigs.planning import make_plan
from rigloop.testing import Bench

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(text, name="task.py"):
        Path(name).write_text(text, encoding="utf-8")
        return name

    return save


def test_the_first_task_rewards_a_poke_under_the_light(saved):
    box = Bench(saved(examples("tasks.md")[0]))
    box.wait(12)
    box.poke("poke")
    assert (box.pulses("light"), box.deliveries("pellet")) == ([(10, 12)], 1)


def test_the_running_task_rewards_every_three_seconds_of_running(saved):
    rig = Bench(saved(examples("tasks.md")[1]))
    for speed_cm_s in (10, 3, 1):
        rig.signal("speed", speed_cm_s)
        rig.wait(5)
    assert [on_s for on_s, _ in rig.pulses("pellet")] == [3, 6, 9]


def test_the_example_test_passes_on_the_staircase(saved):
    saved(examples("tasks.md")[2])
    names = {}
    exec(examples("testing.md")[0], names)
    (test,) = (each for name, each in names.items() if name.startswith("test_"))
    test()


def test_the_printed_diagram_is_the_hole_boxs():
    printed = examples("testing.md", "text")[0]
    assert diagram_text(make_plan("holebox", "m", simulated=True)) == printed.rstrip()


def test_the_designs_run(saved):
    pavlovian, operant = examples("conditioning.md", "toml")
    box = Bench(saved(pavlovian, "mine.toml"), rig="conditioning")
    box.wait(86_400)
    assert (len(box.trials), box.deliveries("pellet")) == (32, 30)
    box = Bench(saved(operant, "mine.toml"), rig="conditioning")
    for _ in range(19):
        box.poke("lever")
        box.wait(1)
    assert box.deliveries("pellet") >= 1


def test_the_loading_example_counts_the_pokes(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("time_s,name,value\n1,poke,1\n2,poke,0\n400,poke,1\n")
    words = ["--subject", "m", "--sim", "--fast", "--seed", "1", "--out", str(tmp_path)]
    main(["run", "holebox", *words, "--inputs", str(tmp_path / "in.csv")])
    exec(examples("reports.md")[0], {"folder": capsys.readouterr().out.strip()})
    assert capsys.readouterr().out.startswith("m 2 ")
