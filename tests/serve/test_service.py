"""Against real servers, which these tests start on loopback."""

import contextlib
import http.client
import io
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import uvicorn
from helpers import draw_photos, fruit_frame, tickets_frame
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import polytome
from polytome.model import predictor
from polytome.serve import create_app, guard

ROW = {"weight_g": 190, "hue": 30, "grower": "Côte", "ripe": True}
FOREIGN = ROW | {"weight_g": 900, "grower": "=evil()"}
TOKEN = "sixteen-letters-long"


@contextlib.contextmanager
def serving(model, **settings):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(model, **settings), log_level="error"))
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    try:
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()


def ask(port, path, body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as link:
        body = json.dumps(body) if isinstance(body, dict | list) else body
        link.request(
            "GET" if body is None else "POST",
            path,
            body,
            {k.replace("_", "-"): v for k, v in headers.items()},
        )
        response = link.getresponse()
        text = response.read().decode()
        return response.status, json.loads(text) if text.startswith("{") else text


def upload(port, *files):
    head = b'--cut\r\nContent-Disposition: form-data; name="files"; filename="../%d.png"\r\n\r\n'
    body = b"".join(head % index + content + b"\r\n" for index, content in enumerate(files))
    return ask(
        port, "/predict", body + b"--cut--\r\n", content_type="multipart/form-data; boundary=cut"
    )


def png(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def half_sent(port, body):
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    link.putrequest("POST", "/predict")
    link.putheader("Content-Length", len(body))
    link.endheaders(body[:5])
    return link


@pytest.fixture(scope="module")
def port(fruit_model):
    with serving(fruit_model) as number:
        yield number


def test_uncertainty_is_given_when_it_is_asked_for(port, fruit_model):
    frame = fruit_frame(9, seed=3, spread=5)
    body = {"rows": json.loads(frame.to_json(orient="records"))}
    served = pd.DataFrame(ask(port, "/predict?uncertainty=true", body)[1]["predictions"])
    for name, expected in fruit_model.uncertainty(frame)._asdict().items():
        assert served[name].tolist() == pytest.approx(expected)
    assert ask(port, "/predict?uncertainty=maybe", body)[0] == 422


def test_answers_have_the_fields_and_values_of_the_command(port, cli, fruit_file):
    (frame := fruit_frame(40, seed=3, spread=3)).to_csv("new.csv", index=False)
    compiled = predictor._run._cache_size()
    status, answer = ask(port, "/predict", {"rows": json.loads(frame.to_json(orient="records"))})
    assert (status, predictor._run._cache_size()) == (200, compiled)
    served = pd.DataFrame(answer["predictions"])
    served["candidates"] = served["candidates"].str.join("|")
    pd.testing.assert_frame_equal(
        served, cli("predict", fruit_file, "new.csv").frame, check_dtype=False, atol=1e-6
    )
    assert ask(port, "/predict", {"rows": []}) == (200, {"predictions": []})
    assert ask(port, "/model")[1]["classes"] == ["lemon", "lime", "orange"]
    assert "/predict" in ask(port, "/openapi.json")[1]["paths"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"\xff{", 422, "not JSON"),
        (b"[" * 100_000, 422, "not JSON"),
        ([ROW], 422, "rows"),
        ({"rows": [7]}, 422, "row 1"),
        ({"rows": [ROW, {"weight_g": 1, "heu": 2}]}, 422, "row 2 lacks 'hue'"),
        ({"rows": [ROW | {"hue": "green"}]}, 422, "column 'hue'"),
        ({"rows": [ROW | {"hue": [1]}]}, 422, "column 'hue'"),
        ({"rows": [ROW | {"hue": 10**300}]}, 422, "column 'hue'"),
        ({"rows": [ROW | {"hue": "\ud800"}]}, 422, "column 'hue'"),
        ({"rows": [{}] * 10_001}, 413, "10,000"),
    ],
    ids=range(10),
)
def test_bad_input_names_the_field(port, body, status, words):
    code, answer = ask(port, "/predict", body)
    assert (code, words in answer["detail"]) == (status, True)


def test_a_huge_body_is_refused_before_it_is_sent(port):
    assert ask(port, "/predict", b"", content_length=str(10**10))[0] == 413


def test_concurrent_callers_are_batched_and_each_gets_its_own_answer(fruit_model, monkeypatch):
    rows, run, sizes = (
        [ROW | {"weight_g": 300 + n} for n in range(200)],
        predictor.Runner.__call__,
        [],
    )
    expected = fruit_model.novelty(pd.DataFrame(rows))
    with serving(fruit_model) as port, ThreadPoolExecutor(16) as pool:
        monkeypatch.setattr(
            predictor.Runner,
            "__call__",
            lambda s, a: (sizes.append(len(a[0])), time.sleep(0.02), run(s, a))[2],
        )
        answers = pool.map(lambda row: ask(port, "/predict", {"rows": [row]})[1], rows)
        assert [each["predictions"][0]["novelty"] for each in answers] == pytest.approx(expected)
    assert max(sizes) > 1


def test_overload_gives_503_and_passes(port, monkeypatch):
    monkeypatch.setattr(guard, "REQUESTS_IN_PROGRESS", 1)
    body = json.dumps({"rows": [ROW]}).encode()
    with contextlib.closing(half_sent(port, body)) as slow:
        assert ask(port, "/health")[0] == 200
        assert ask(port, "/predict", body)[0] == 503
        slow.send(body[5:])
        assert slow.getresponse().status == 200
    assert ask(port, "/predict", body)[0] == 200


def test_doubtful_rows_are_counted_and_kept_up_to_the_cap(fruit_model, tmp_path):
    with serving(fruit_model, doubtful=tmp_path, doubtful_bytes=120) as port:
        for _ in range(5):
            ask(port, "/predict", {"rows": [ROW, ROW, ROW, FOREIGN]})
        families = text_string_to_metric_families(ask(port, "/metrics")[1])
    shares = next(family for family in families if family.name == "polytome_decision_share").samples
    assert {s.labels["decision"]: s.value for s in shares} == {
        "accept": 0.75,
        "unsure": 0,
        "unknown": 0.25,
    }
    (path,) = tmp_path.iterdir()
    kept = pd.read_csv(path)
    assert path.stat().st_size <= 120
    assert (list(kept), set(kept["grower"])) == ([*ROW, "label", "polytome_picked"], {"'=evil()"})


def test_uploads_keep_their_order_and_doubtful_ones_are_kept(photo_model, tmp_path):
    lemon, plum = (
        png(draw_photos(1, 0)[0][0]),
        png(draw_photos(1, 0, {"plum": (90, 30, 140)})[0][0]),
    )
    with serving(photo_model, doubtful=tmp_path) as port:
        answers = upload(port, lemon, b"broken", plum, plum)[1]["predictions"]
        assert [each["decision"] for each in answers] == [
            "accept",
            "unreadable",
            "unknown",
            "unknown",
        ]
        assert (
            ask(port, "/predict", lemon, content_type="image/png")[1]["predictions"][0][
                "prediction"
            ]
            == "lemon"
        )
        refusals = [
            upload(port, b"broken"),
            upload(port, b"P6 9000 9000 255 "),
            upload(port, *[lemon] * 65),
        ]
        refusals += [
            ask(port, "/predict", {}),
            ask(port, "/predict", b"x", content_type="multipart/form-data"),
        ]
        assert [status for status, _ in refusals] == [422, 413, 413, 415, 422]
    assert [(p.parent.name, p.read_bytes()) for p in tmp_path.rglob("*.png")] == [
        ("_unknown", plum)
    ]


def test_a_token_guards_everything_about_the_model(fruit_model):
    with serving(fruit_model, token=TOKEN) as port:
        for path, body in (("/predict", {"rows": [ROW]}), ("/model", None), ("/metrics", None)):
            assert (
                ask(port, path, body)[0]
                == ask(port, path, body, authorization="Bearer é")[0]
                == 401
            )
            assert ask(port, path, body, authorization=f"Bearer {TOKEN}")[0] == 200
        assert ask(port, "/health")[0] == 200


def test_other_sites_pages_cannot_use_loopback(port):
    assert ask(port, "/model", host="elsewhere.test")[0] == 403
    assert ask(port, "/predict", {"rows": [ROW]}, origin="http://elsewhere.test")[0] == 403


def test_an_address_beyond_loopback_is_refused_without_a_token(cli, fruit_file, monkeypatch):
    monkeypatch.delenv("POLYTOME_TOKEN", raising=False)
    assert "POLYTOME_TOKEN" in cli("serve", fruit_file, "--host", "0.0.0.0", status=2).err


def test_sigterm_lets_a_request_in_flight_finish(fruit_file):
    command = [sys.executable, "-m", "polytome", "serve", fruit_file, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"POLYTOME_TOKEN": ""}
    ) as server:
        try:
            port, body = (
                int(server.stdout.readline().rpartition(":")[2]),
                json.dumps({"rows": [ROW]}).encode(),
            )
            link = half_sent(port, body)
            assert ask(port, "/health") == (200, {"status": "ok"})
            server.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            link.send(body[5:])
            assert json.load(link.getresponse())["predictions"][0]["prediction"] == "orange"
            assert server.wait(20) in (0, -signal.SIGTERM)
        finally:
            server.kill()


def test_the_form_classifies_a_row_after_asking_for_the_token(browser, fruit_model):
    with serving(fruit_model, token=TOKEN) as port, browser.new_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_label("token").fill(TOKEN)
        page.get_by_text("Continue").click()
        page.get_by_label("weight_g").fill("70")
        page.get_by_label("hue").fill("95.5")
        page.get_by_label("grower").select_option("Müller")
        page.get_by_text("Classify").click()
        page.wait_for_selector("#result")
        assert (page.inner_text("#prediction"), page.locator(".bar").count()) == ("lime", 3)
        assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in requests)


def test_the_form_takes_a_note_a_time_and_a_code(browser):
    model = polytome.Classifier(folds=2, random_state=0).fit(tickets_frame(900, 0), "label")
    with serving(model) as port, browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_label("note").fill("white fuzz on the\ncrate from bay")
        page.get_by_label("noise").fill("0")
        page.get_by_label("shop_id").select_option("1037")
        page.get_by_label("due_month").select_option("May")
        for logged, expected in (("2025-03-04T10:30", "mould"), ("2025-03-08T10:30", "closed")):
            page.get_by_label("logged").fill(logged)
            page.get_by_text("Classify").click()
            page.wait_for_selector(f"#prediction:text-is('{expected}')", timeout=10_000)


def test_the_page_classifies_a_photo_and_the_camera_live(browser, photo_model):
    with serving(photo_model) as port, browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}")
        page.wait_for_selector("#photos")
        photo = {"name": "a.png", "mimeType": "image/png", "buffer": png(draw_photos(3, 0)[0][2])}
        page.set_input_files("#file", photo)
        page.wait_for_selector("#decision.accept")
        assert page.inner_text("#prediction") == "orange"
        page.click("#camera")
        for _ in range(3):
            assert page.wait_for_event("response").status == 200
        # The fake camera shows a green test card, which is no fruit.
        assert page.inner_text("#decision") == "unknown"


def test_the_form_takes_a_photo_beside_a_number(browser):
    images, colours = draw_photos(120, 0)
    grams = np.random.default_rng(0).normal(100 + 60 * (np.arange(120) % 2), 8)
    frame = pd.DataFrame({"shot": list(images), "grams": grams})
    labels = np.char.add(colours, np.resize([" small", " large"], 120))
    model = polytome.Classifier(folds=2, random_state=0).fit(frame, labels)
    with serving(model) as port, browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}")
        photo = {"name": "a.png", "mimeType": "image/png", "buffer": png(images[2])}
        page.get_by_label("shot").set_input_files(photo)
        for weight, size in (("100", "small"), ("160", "large")):
            page.get_by_label("grams").fill(weight)
            page.get_by_text("Classify").click()
            page.wait_for_selector(f"#prediction:text-is('{colours[2]} {size}')", timeout=10_000)
