"""The benchmarks' command prints its tables, and remarks on a peer that gives another answer."""

import time

import pytest

from benchmarks import measure
from benchmarks.__main__ import main
from benchmarks.measure import Contest, Timed, contest_row
from benchmarks.peers import IN_R


@pytest.fixture(autouse=True)
def one_call(monkeypatch):
    monkeypatch.setattr(measure, "MOST_CALLS", 1)


def test_a_peer_is_marked_only_where_its_answer_differs():
    ways = {
        "ours": lambda: Timed(0.5, ([1.0, 2.0], [0.1, 0.1], "ep")),
        "near": lambda: Timed(1.0, [1.0, 2.04]),
        "far": lambda: Timed(60.0, [1.3, 2.0]),
        "+ other work": lambda: Timed(0.25, None),
    }
    others = "near 2.0, far 120 (differs by 3.0 sd), other work 0.50"
    assert contest_row(Contest(ways, 0.5, "a job")) == ("a job", "ep", "0.50 s", others)


def test_a_peer_is_stopped_at_the_cap_and_gives_a_bound():
    ways = {"ours": lambda: Timed(0.001, ([1.0], [0.1], "ep")), "slow": lambda: time.sleep(600)}
    assert contest_row(Contest(ways, 0.5, "a job"), cap=0.05)[3] == "slow over 50"


def test_the_command_prints_a_row_for_each_job(capsys):
    main(["panel", "weibull", "gaussian", "cbpp", "--scale=0.01", "--without", "bambi", *IN_R])
    rows = [line for line in capsys.readouterr().out.splitlines() if " rows |" in line]
    assert len(rows) == 4
    assert not any("warning" in row or "differs" in row for row in rows)
    assert "scikit-learn" in rows[2]
