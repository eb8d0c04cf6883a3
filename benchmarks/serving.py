"""Latency, throughput and a soak test. All traffic goes to servers started here, on loopback."""

import asyncio
import collections
import contextlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import polytome
from benchmarks.harness import ROOT, print_table, python_of
from benchmarks.workers.shared import load_table

CONNECTIONS = 32
TABLE = "vehicle"


@contextlib.contextmanager
def _server(*command):
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT.parent, text=True, **quiet) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2]), process.pid
        finally:
            process.terminate()


def _our_server(path):
    return _server(sys.executable, "-m", "polytome", "serve", path, "--port", "0")


def _load(port, count, body_of, check):
    """Send `count` requests over kept-alive connections, and return the requests a second."""
    numbers = iter(range(count))

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            body = body_of(number)
            head = "POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            head = await reader.readuntil(b"\r\n\r\n")
            content = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            check(number, int(head[9:12]), content)
        writer.close()

    async def everything():
        await asyncio.wait_for(asyncio.gather(*(connection() for _ in range(CONNECTIONS))), 600)

    start = time.perf_counter()
    asyncio.run(everything())
    return count / (time.perf_counter() - start)


def _body(*rows):
    return json.dumps({"rows": rows}).encode()


def beside_realmlp(run):
    folder, ours, theirs = run.data / "tables" / TABLE, run.scratch / "ours", run.scratch / "theirs"
    row = run.call(None, "ours.one_row", folder=folder, path=ours)["latency"]
    peer_row = run.call("realmlp", "realmlp.one_row", folder=folder, path=theirs)["latency"]
    photo = run.call(None, "ours.one_photo", folder=run.data / "images/shop-citrus/train")[
        "latency"
    ]
    peer_photo = run.call("vision", "torch_images.one_photo")["latency"]
    bodies = [_body(each) for each in load_table(folder)[2].to_dict("records")]

    def must_succeed(_number, status, content):
        assert status == 200, content

    rates = []
    peer = _server(python_of("realmlp"), "-m", "benchmarks.workers.realmlp", theirs)
    for server, count in ((_our_server(ours), 10_000), (peer, 1000)):
        with server as (port, _):
            warm_up, timed = (
                _load(port, n, lambda i: bodies[i % len(bodies)], must_succeed)
                for n in (100, count)
            )
            rates.append(max(warm_up, timed))
    rows = [
        ["One row, `predict_proba`", "RealMLP", f"{peer_row / row:.1f}"],
        ["One photo, the whole model", "DINOv2 alone in PyTorch", f"{peer_photo / photo:.1f}"],
        [
            f"Requests a second, {CONNECTIONS} connections",
            "FastAPI around RealMLP",
            f"{rates[0] / rates[1]:.1f}",
        ],
    ]
    print_table("Serving", ["What", "Peer", "Times faster"], rows)


def soak(run):
    """A third of the requests are bad. Each good one's answer is known from its novelty."""
    X, y, X_test, _ = load_table(run.data / "tables" / TABLE)
    model, rows = polytome.Classifier(random_state=0).fit(X, y), X_test.to_dict("records")
    model.save(run.scratch / "model")
    novelty, first = model.novelty(X_test), X.columns[0]
    bad = [
        b"",
        b"\xff",
        b"[]",
        _body(1),
        _body({}),
        *(_body(rows[0] | {first: v}) for v in ("x", [], 1e300)),
    ]
    tally, memory, count = collections.Counter(), [], 5000 if run.quick else 100_000

    def picks(number):
        return [(number + offset) % len(rows) for offset in range(1 + number % 4)]

    def body_of(number):
        return (
            _body(*(rows[i] for i in picks(number))) if number % 3 else bad[number // 3 % len(bad)]
        )

    with _our_server(run.scratch / "model") as (port, pid):

        def check(number, status, content):
            tally["unexpected status"] += status != (200 if number % 3 else 422)
            if status == 200:
                given = [each["novelty"] for each in json.loads(content)["predictions"]]
                tally["wrong answer"] += not np.allclose(given, novelty[picks(number)], atol=1e-9)
            if number in (count // 10, count - 1):
                resident = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
                memory.append(f"{int(resident[1]) / 1024:.0f}")

        _load(port, count, body_of, check)
    header = [
        "Requests",
        "Unexpected statuses",
        "Wrong answers",
        "MiB after a tenth",
        "MiB at the end",
    ]
    print_table(
        "Soak", header, [[f"{count:,}", tally["unexpected status"], tally["wrong answer"], *memory]]
    )
