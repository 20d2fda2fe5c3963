"""Only the user's own page may act, and only on the lab's own files."""

import json
from contextlib import suppress
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest
from starlette.requests import HTTPConnection as Connection
from websockets.exceptions import ConnectionClosed, InvalidStatus

from rigloop.cli.main import main
from rigloop.monitor.access import Access
from rigloop.monitor.launch import Options, monitor
from tests.monitor.stand_ins import page_of, rigloop


@pytest.fixture
def url(tmp_path):
    (tmp_path / "lab").mkdir()
    with monitor(Options(tmp_path / "lab", tmp_path / "lab" / "sessions", port=0)) as running:
        yield running.url


def get(url, path="/", **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def test_the_command_prints_an_address_that_serves_the_page(tmp_path):
    with rigloop("monitor", "--port", 0, cwd=tmp_path) as process:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        response = get(url)
        assert b"<title>rigloop</title>" in response.read()
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        assert b"MIT License" in get(url, "/vendor/uPlot.LICENSE").read()
        process.terminate()
        assert process.wait(60) == 0


def test_another_sites_name_or_page_is_refused(url):
    assert get(url, Host="localhost:1").status == 200
    assert get(url, Host="other.example").status == 403
    assert get(url, Host="127.0.0.1.other.example:80").status == 403
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus), page_of(url, origin=origin):
            pass


@pytest.mark.parametrize("query", ["", "token=wrong", "token=%C3%A9"])
def test_without_the_token_a_page_can_look_but_not_act(url, query):
    with page_of(f"{url.partition('?')[0]}?{query}") as page:
        assert "holebox" in page.ask("Choices")["value"]["experiments"]
        refusals = [
            page.ask("Command", session="any", command="reward"),
            page.ask("Start", subject="m1", experiment="holebox", simulated=True),
            page.ask("Defaults", experiment="holebox"),
            page.ask("Weigh", subject="m1", weight_g=20),
            page.answer("Acknowledge", alert=1),
        ]
        assert all("may only look" in each["error"] for each in refusals)


def test_beyond_loopback_a_token_is_needed_to_listen_and_to_look(monkeypatch, capsys):
    monkeypatch.delenv("RIGLOOP_TOKEN", raising=False)
    assert main(["monitor", "--host", "0.0.0.0"]) == 2
    monkeypatch.setenv("RIGLOOP_TOKEN", "short")
    assert main(["monitor", "--host", "0.0.0.0"]) == 2
    assert capsys.readouterr().err.count("RIGLOOP_TOKEN") == 2

    def asking(host, query=b""):
        return Connection({"type": "http", "headers": [(b"host", host)], "query_string": query})

    access = Access.checked("0.0.0.0", "a-long-enough-secret")
    assert access.admits(asking(b"192.0.2.7:8740"))
    assert not access.admits(asking(b"other.example:8740"))
    assert not access.may_look(asking(b"192.0.2.7"))
    assert access.may_look(asking(b"192.0.2.7", b"token=a-long-enough-secret"))


def test_only_the_labs_own_files_can_be_started_or_read(url, tmp_path):
    task = "from rigloop import Task\nopen(__file__ + '.ran', 'w')\nclass Mine(Task): ...\n"
    for place in ("outside.py", "lab/mine.py"):
        (tmp_path / place).write_text(task)
    (tmp_path / "lab" / "box1.toml").write_text("[devices.board]\ndriver = 'firmata'")
    (tmp_path / "lab" / "broken.toml").write_text("[")
    (tmp_path / "lab" / "sessions").mkdir()
    (tmp_path / "lab" / "elsewhere").mkdir()
    (tmp_path / "lab" / "elsewhere" / "session.h5").touch()
    with page_of(url) as page:
        choices = page.ask("Choices")["value"]
        assert (choices["experiments"][0], choices["rigs"]) == ("mine.py", ["box1.toml"])
        for name in (str(tmp_path / "outside.py"), "../outside.py"):
            start = {"subject": "m1", "simulated": True}
            assert "has no experiment" in page.ask("Start", experiment=name, **start)["error"]
            assert "has no experiment" in page.ask("Defaults", experiment=name)["error"]
            assert "no rig" in page.ask("Start", experiment="holebox", rig=name, **start)["error"]
        lab = tmp_path / "lab"
        for name in (
            "../elsewhere",
            lab / "elsewhere",
            lab / "sessions" / ".." / "elsewhere",
            "\0",
        ):
            query = urlencode({"pc": page.overview["pcs"][0]["name"], "session": name})
            assert b"no finished session" in get(url, f"/report?{query}").read()
    assert not list(tmp_path.rglob("*.ran"))


def test_malformed_and_oversized_messages_are_dropped_and_counted(url):
    long = json.dumps({"type": "Acknowledge", "number": 0, "alert": 1, "pad": "x" * 100_000})
    bad = ["", "{", b"\xff", "[" * 30_000, '{"type": "Run"}', '{"type": "Ask"}', long]
    with page_of(url) as page:
        for each in bad:
            page.socket.send(each)
        page.until(lambda now: now["dropped"] == len(bad))
        with page_of(url) as other, suppress(ConnectionClosed):
            other.socket.send("x" * 2_000_000)
            other.until(lambda now: False)
        page.until(lambda now: now["dropped"] == len(bad) + 1)
        assert "dropped" in page.ask("Weigh", subject="m1", weight_g="heavy")["error"]
        assert page.ask("Finished")["value"]["found"] == 0
