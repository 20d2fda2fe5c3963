import signal
import subprocess

from rigloop.storage.session import open_session
from tests.monitor.stand_ins import page_of, rigloop


def test_the_demo_shows_both_rigs_and_ends_with_their_reports_at_ctrl_c(tmp_path):
    with rigloop("demo", "--duration-s=200", cwd=tmp_path, stdin=subprocess.DEVNULL) as demo:
        with page_of(demo.stdout.readline().split()[-1]) as page:
            page.until(lambda now: sum(card["trials"] > 1 for card in now["cards"]) == 2)
        demo.send_signal(signal.SIGINT)
        output = demo.stdout.read()
        assert demo.wait() == 0
    assert "demo-box, holebox, SIMULATED" in output
    assert "demo-cortex, gratings, SIMULATED" in output
    [box] = tmp_path.glob("sessions/demo-box/*")
    with open_session(box) as session:
        assert session.status == "stopped"
        assert session.rewards["pellet"]["earned"] > 0
