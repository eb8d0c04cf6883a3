"""The policy gives the same answers through every outlet."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import fruit_frame
from starlette.testclient import TestClient

import polytome
from polytome.serve import create_app

FIELDS = ["prediction", "decision", "reason"]


def through_every_outlet(cli, path):
    """What `predict` writes for the model `m`, which Python, the service and ONNX must match."""
    written, model, rows = cli("predict", "m", path).frame, polytome.load("m"), pd.read_csv(path)
    body = {"rows": json.loads(rows.to_json(orient="records"))}
    served = TestClient(create_app(model), "http://localhost").post("/predict", json=body).json()
    cli("export", "m", "-o", "m.onnx")
    feed = {
        each.name: rows[each.name].to_numpy(object if each.kind == "category" else float)
        for each in model.schema_.columns
    }
    exported = dict(
        zip(FIELDS, onnxruntime.InferenceSession("m.onnx").run(FIELDS, feed), strict=True)
    )
    for other in (model.predict_frame(rows), served["predictions"], exported):
        assert (
            pd.DataFrame(other)[FIELDS].to_numpy().tolist() == written[FIELDS].to_numpy().tolist()
        )
    return written


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("blank-rows", " is blank"),
        ("unseen-deciding-category", "site has a value that training never saw"),
    ],
)
def test_a_row_that_lacks_its_evidence_is_never_accepted(name, reason, shared, cli):
    folder = shared / "awkward/field/doubtful" / name
    cli("fit", folder / "train.csv", "-o", "m")
    written = through_every_outlet(cli, folder / "new.csv")
    assert "accept" not in set(written["decision"])
    assert written["reason"].str.endswith(reason).mean() > 0.9
    assert written["candidates"].str.contains("|", regex=False).mean() > 0.9


def test_costs_choose_the_class_and_the_decision(cli):
    fruit_frame(600, 0, spread=5).to_csv("t.csv", index=False)
    (new := fruit_frame(300, 1, spread=5)).assign(hue=new["hue"].mask(new.index % 7 == 0)).to_csv(
        "new.csv", index=False
    )
    Path("costs.csv").write_text(
        "true;lemon;lime;orange;look\nlime;20 €;0 €;20 €;0,90 €\n*;1 €;1 €;1 €;0,90 €\n"
    )
    policy = ["--costs", "costs.csv", "--class-mix", "lime=20%", "--unknown-rate", 0]
    cli("fit", "t.csv", "-o", "m", "--model", "mlp", *policy)
    Path("costs.csv").unlink()
    written = through_every_outlet(cli, "new.csv")
    prices = np.array([[0, 1, 1, 0.9], [20, 0, 20, 0.9], [1, 1, 0, 0.9]])
    probabilities, names = (
        written.filter(regex="^p_").to_numpy(),
        np.array(["lemon", "lime", "orange"]),
    )
    expected = probabilities @ prices
    assert (written["prediction"] == names[expected[:, :3].argmin(axis=1)]).all()
    assert (written["prediction"] != names[probabilities.argmax(axis=1)]).any()
    choices = np.where(written["reason"].str.endswith("is blank"), 3, expected.argmin(axis=1))
    assert ((written["decision"] == "unsure") == (choices == 3)).all()
    paid = prices[names.searchsorted(new["label"]), choices].mean()
    found = json.loads(cli("evaluate", "m", "new.csv", "--json").out)
    assert (found["cost"], found["cost_of_looking"]) == pytest.approx((paid, 0.9))
    assert polytome.load("m").costs["lime"]["lemon"] == 20


def test_the_limit_on_misses_is_set_by_class_and_reported(cli):
    fruit_frame(1500, 0, spread=4).to_csv("t.csv", index=False)
    said = cli("fit", "t.csv", "-o", "m", "--model", "mlp", "--max-miss", "lime=2%").out
    assert "at most 2% of the items of 'lime' are accepted as another class" in said
    policy = json.loads(cli("inspect", "m", "--json").out)["policy"]
    assert policy["promised_misses"] == {"lemon": 0.1, "lime": 0.02, "orange": 0.1}
    assert (
        "--max-miss names 'kiwi'"
        in cli("predict", "m", "t.csv", "--max-miss", "kiwi=0.1", status=2).err
    )


@pytest.mark.parametrize(("n_items", "title"), [(300, "Certificate of"), (15, "Not certified")])
def test_the_certificate_is_one_page_and_claims_only_what_holds(
    n_items, title, cli, browser, tmp_path
):
    for name, n, seed in (("t.csv", 300, 0), ("fresh.csv", n_items, 1)):
        fruit_frame(n, seed).replace({"lime": "<img src=x>"}).to_csv(name, index=False)
    cli("fit", "t.csv", "-o", "m", "--model", "mlp", "--folds", 2)
    result = cli("calibrate", "m", "fresh.csv", "-o", "m2", "--report", "c.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "c.html").as_uri())
        text = page.inner_text("body")
        assert page.locator("img").count() == 0
        assert b"/Count 1\n" in page.pdf(prefer_css_page_size=True)
    assert text.startswith(title)
    assert hashlib.sha256(Path("m2").read_bytes()).hexdigest() in text
    assert ("At most 5% of accepted items are wrong" in text) == (n_items == 300)
    assert ("Certified on" in result.out or "certified on" in result.out) == (n_items == 300)
    assert ("more labelled items would allow" in result.err) == (n_items == 15)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("*,inf,0.5", "a finite number"),
        ("*,-1,-0.5", "positive numbers"),
        ('*,"4,000",1', "could be 4000 or 4. Write prices plainly"),
        ("kiwi,1,1", "--costs names 'kiwi'"),
    ],
)
def test_prices_that_would_mislead_are_refused(row, message, cli, fruit_file):
    fruit_frame(9, 0).to_csv("t.csv", index=False)
    Path("c.csv").write_text(f"true,*,Look\n{row}\n")
    assert message in cli("predict", fruit_file, "t.csv", "--costs", "c.csv", status=2).err
