"""Against a real Ray on this machine. The tests share one, as it is slow to start."""

import ipaddress
import os
import socket
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import draw_photos, fruit_frame, save_photos, tickets_frame

import polytome
from polytome.cluster import connect
from polytome.data import files
from polytome.model import scoring
from polytome.runtime import spill
from polytome.training import recipes

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster():
    import ray  # noqa: F401  # As a user's program may have, before it connects.

    with connect("local") as machines:
        yield machines


def test_two_workers_listen_only_on_loopback(cluster):
    def worker(_):
        time.sleep(0.5)
        return os.getpid()

    assert len(set(cluster.map(worker, range(12)))) >= 2
    ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in ours for each in process.net_connections("tcp")]
    listening = {ipaddress.ip_address(s.laddr.ip) for s in sockets if s.status == "LISTEN"}
    assert listening
    assert all((getattr(ip, "ipv4_mapped", None) or ip).is_loopback for ip in listening)


def test_results_keep_their_order_when_early_ones_finish_last(cluster):
    def slow_at_first(number):
        time.sleep(1.0 * (number == 0))
        return number

    assert list(cluster.map(slow_at_first, range(12))) == list(range(12))


@pytest.mark.parametrize("data", ["table", "streamed", "photos", "streamed tickets"])
def test_the_cluster_gives_the_same_model_and_predictions(cluster, cli, monkeypatch, data):
    monkeypatch.setattr(files, "_BATCH_CELLS", 500)
    monkeypatch.setattr(spill, "SHARD_BYTES", 5000)
    monkeypatch.setattr(recipes, "MOST_SAMPLED", 400 if "streamed" in data else 1000)
    options = ["--folds", "2"]
    if data == "photos":
        save_photos(Path("data"), *draw_photos(90, 0))
        Path("data/lime/broken.png").write_text("no")
        options += ["--features", "colour"]
    elif "tickets" in data:
        tickets_frame(600, 0).to_csv("data", index=False)
    else:
        fruit_frame(600, 0, spread=4).to_csv("data", index=False)
    cli("fit", "data", "-o", "one", *options)
    cli("fit", "data", "-o", "many", *options, "--cluster", "local")
    assert Path("one").read_bytes() == Path("many").read_bytes()
    assert (
        cli("predict", "one", "data", "--cluster", "local").out == cli("predict", "one", "data").out
    )


def test_a_killed_worker_loses_and_repeats_no_row(cluster, cli, fruit_file, monkeypatch, tmp_path):
    monkeypatch.setattr(files, "_BATCH_CELLS", 200)
    fruit_frame(2000, 1).to_csv("new.csv", index=False)
    expected, mark = cli("predict", fruit_file, "new.csv").out, tmp_path / "killed"
    original = scoring._Work.read_and_score

    def dying(work, table):
        if table.rows[0] > 900 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), 9)
        return original(work, table)

    monkeypatch.setattr(scoring._Work, "read_and_score", dying)
    assert cli("predict", fruit_file, "new.csv", "--cluster", "local").out == expected
    assert mark.exists()


def test_a_mistake_found_by_a_worker_is_an_ordinary_error(cluster, cli, fruit_file, fruit):
    fruit[0].assign(hue="green").to_csv("bad.csv", index=False)
    result = cli("predict", fruit_file, "bad.csv", "--cluster", "local", "-o", "out", status=2)
    assert "row 1, column 'hue'" in result.err
    assert "Traceback" not in result.err
    assert not Path("out").exists()
    with pytest.raises(polytome.InputError, match="time limit"):
        model = polytome.GPClassifier(inference="lbfgs")
        model.fit(np.eye(20), np.arange(20) % 2, time_limit=100, cluster=cluster)


def test_an_address_where_nothing_answers_is_refused_at_once(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "no-port"):
            result = cli("fit", "x.csv", "-o", "m", "--cluster", address, status=2)
            assert "No Ray cluster answers" in result.err
