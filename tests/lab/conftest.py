import pytest

from rigloop.cli.main import main


@pytest.fixture
def rigloop(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, checks its exit status, and gives all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        code = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err + printed.out

    return command
