import shlex
import sys

import pytest

from kwfast.cli.main import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, simulated_corpus, finished_run):
    """Runs a command line in an empty folder, beside links to the corpus and the run, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    for name, target in (("corpus", simulated_corpus), ("audio", simulated_corpus / "audio"), ("run", finished_run)):
        (tmp_path / name).symlink_to(target)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["kwfast", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed.err if status else printed.out

    return run
