import pytest

from fake_server import Reply
from langquant_replay.experiments import estimators


@pytest.fixture
def experiment(cli, tmp_path, monkeypatch):
    """Runs an experiment in an empty folder. Plots are slow, so each test that wants one asks with `plot=True`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(estimators, "PERMUTATIONS", 99)
    monkeypatch.setattr("langquant_replay.scoring.intervals.RESAMPLES", 100)

    def run(line, *more, plot=False):
        with monkeypatch.context() as patch:
            if not plot:
                patch.setattr("langquant_replay.experiments.plots.save", lambda draw, path: None)
            return cli("experiment", *line.split(), *more)

    return run


@pytest.fixture
def reciter(server):
    """A model that says all it is shown, so that it answers rightly exactly what its memory holds."""
    server.responder = lambda call: "{}" if call.schema else Reply([call.system or "Hm."])
    return server
