import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import draw_photos, fruit_frame, save_photos
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import polytome
from polytome import gp
from polytome.cli.sorting import folder_names
from polytome.data import files

HOSTILE = {"lemon": "=1+1", "lime": "-1", "orange": "[red]<script>\x1b[2J|"}


def table(name, n=120, seed=1, **settings):
    (frame := fruit_frame(n, seed, **settings)).to_csv(name, index=False)
    return frame


@pytest.mark.parametrize(
    "arguments", [["--help"], ["fit", "--help"], ["fit"], ["fit", "a", "-o", "no/m"]]
)
def test_help_and_usage_errors_import_nothing_heavy(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "polytome", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert done.returncode == (0 if "--help" in arguments else 2)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"jax", "sklearn", "polars"}


def test_predict_streams_the_stated_columns_in_order(cli, fruit_file, fruit_model, monkeypatch):
    monkeypatch.setattr(files, "_BATCH_CELLS", 100)
    new = table("new.csv", 50, spread=3)
    frame = cli("predict", fruit_file, "new.csv", "--keep", "grower").frame
    assert (
        " ".join(frame) == "row grower prediction confidence decision candidates novelty reason "
        "p_lemon p_lime p_orange"
    )
    assert frame["row"].tolist() == list(range(1, 51))
    assert_allclose(frame.filter(regex="^p_"), fruit_model.predict_proba(new), atol=1e-6)
    assert frame["decision"].tolist() == fruit_model.decide(new).tolist()
    strict = cli(
        "predict", fruit_file, "new.csv", "--max-error", "lemon=0.1%", "--coverage", "0.999"
    )
    assert "accept" not in set(strict.frame.query("prediction == 'lemon'")["decision"])
    assert set(strict.frame["candidates"].str.count(r"\|")) == {2}
    assert "(--max-error lemon=0.05)" in strict.err


def test_a_file_with_no_rows_gives_only_the_header(cli, fruit_file):
    table("new.csv", 0)
    assert cli("predict", fruit_file, "new.csv").frame.shape == (0, 10)


def test_evaluate_reports_scores_new_labels_seen_rows_and_broken_promises(
    cli, fruit_file, fruit_model
):
    new = table("new.csv", spread=2)
    figures = json.loads(cli("evaluate", fruit_file, "new.csv", "--json").out)
    assert figures["log_loss"] == pytest.approx(
        log_loss(new["label"], fruit_model.predict_proba(new))
    )
    assert next(iter(figures["importance"])) == "hue"
    fruit_frame(300, seed=0).replace({"lime": "kiwi"}).to_csv("seen.csv", index=False)
    result = cli("evaluate", fruit_file, "seen.csv")
    assert "never saw 'kiwi'" in result.err
    assert "300 of these 300 items were trained on" in result.err
    assert "66.67%" in result.out
    assert "Promise broken" in result.out


def test_fit_stores_its_policy_and_lists_flipped_labels(cli):
    frame = fruit_frame(200, seed=1).assign(
        batch=[f"b{n // 4}" for n in range(200)], code=[1, 2] * 100
    )
    frame.loc[[9, 30], "label"], frame.loc[50, "label"] = "lime", None
    frame.to_csv("t.csv", index=False)
    options = ["--target", "LABEL", "--group", "batch", "--categorical", "code", "--ignore", "ripe"]
    result = cli(
        "fit",
        "t.csv",
        "-o",
        "m",
        *options,
        "--max-error",
        "0.08",
        "--suspects",
        "s.csv",
        "--out-of-fold",
        "o.csv",
    )
    assert "Left out 1 row with no label" in result.err
    assert "an estimated" in result.out
    assert sorted(pd.read_csv("s.csv")["row"]) == [10, 31]
    assert len(pd.read_csv("o.csv")) == 199
    facts = json.loads(cli("inspect", "m", "--json").out)
    assert [column["kind"] for column in facts["columns"]] == [
        "number",
        "number",
        "category",
        "category",
    ]
    assert (facts["policy"]["max_error"], facts["policy"]["basis"]) == (0.08, "estimated")


def test_calibrate_writes_a_certified_model(cli, fruit_file):
    table("fresh.csv")
    result = cli("calibrate", fruit_file, "fresh.csv", "-o", "m2", "--coverage", "0.95")
    assert "Accepted before" in result.out
    assert "certified on 120 fresh items" in cli("inspect", "m2").out
    assert polytome.load("m2").fitted_.policy.coverage == 0.95


def test_inspect_prints_a_gps_summary(cli):
    table("t.csv")
    cli(
        "fit",
        "t.csv",
        "-o",
        "m",
        "--model",
        "gp",
        "--folds",
        "1",
        "--no-calibration",
        "--kernel",
        "matern32",
        "--inducing",
        "20",
    )
    text = cli("inspect", "m").out
    assert all(
        part in text for part in ("kernel.lengthscales", "Matern32", "(20, 3)", "lengthscale ")
    )
    polytome.save(gp.SVGP(gp.Linear(), gp.RobustMax(3), [[1.0]]), "hand")
    assert "Beta(0.2, 5)" in cli("inspect", "hand").out


def test_users_text_stays_text_in_the_terminal_and_the_csv(cli):
    fruit_frame(90, 1).replace(HOSTILE).rename(columns={"hue": "@hue\x07"}).to_csv(
        "t.csv", index=False
    )
    results = [cli("fit", "t.csv", "-o", "m", "--model", "mlp"), cli("inspect", "m")]
    assert not {"\x1b", "\x07"} & set("".join(r.out + r.err for r in results))
    assert r"[red]<script>\x1b[2J" in results[1].out
    frame = cli("predict", "m", "t.csv", "--keep", "@hue\x07").frame
    assert frame["prediction"][:3].tolist() == ["'=1+1", "-1", HOSTILE["orange"]]
    assert frame.columns[1] == "'@hue\x07"
    assert cli("predict", "m", "t.csv", "--verbatim").frame["prediction"][0] == "=1+1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit t.csv -o t.csv", "also an input"),
        ("fit t.csv -o nowhere/m", "Cannot write"),
        ("fit t.csv -o m --report m", "same name"),
        ("fit absent.csv -o m", "absent.csv"),
        ("fit t.csv -o m --target hue", "looks like a measurement"),
        ("fit t.csv -o m --target kind", "no column 'kind'"),
        ("fit t.csv -o m --kernel matern12", "needs --model gp"),
        ("fit t.csv -o m --model cnn", "for images"),
        ("fit t.csv -o m --max-error lots", "--max-error must be like"),
        ("fit t.csv -o m --encoding klingon", "klingon"),
        ("predict t.csv t.csv", "not a Polytome model"),
        ("predict MODEL t.csv -o t.csv", "also an input"),
        ("predict MODEL .", "reads tables"),
        ("predict MODEL t.csv --sort-into s", "copies images"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(cli, fruit_file, arguments, message):
    table("t.csv")
    before = Path("t.csv").read_bytes()
    result = cli(*(fruit_file if word == "MODEL" else word for word in arguments.split()), status=2)
    assert message in result.err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_bad_row_late_in_the_file_leaves_the_older_output(cli, fruit_file, monkeypatch):
    monkeypatch.setattr(files, "_BATCH_CELLS", 100)
    Path("t.csv").write_text(fruit_frame(90, 1).to_csv(index=False) + "heavy,1,a,True,lime\n")
    Path("out.csv").write_text("older")
    assert (
        "row 91, column 'weight_g'"
        in cli("predict", fruit_file, "t.csv", "-o", "out.csv", status=2).err
    )
    assert Path("out.csv").read_text() == "older"


def test_sorting_copies_once_and_never_overwrites(cli, photo_file, tmp_path):
    images, _ = draw_photos(6, seed=0)
    for day, image in (("a", images[0]), ("b", images[3]), ("c", images[0])):
        save_photos(tmp_path / "new", [image], [day])
    save_photos(tmp_path / "new", draw_photos(1, 0, {"plum": (90, 30, 140)})[0], ["d"])
    for _ in range(2):
        assert len(cli("predict", photo_file, "new", "--sort-into", "new/sorted").frame) == 4
    copies = sorted(
        p.relative_to("new/sorted").as_posix() for p in Path("new/sorted").rglob("*.png")
    )
    assert copies == ["_unknown/0.doubtful.png", "lemon/0-2.png", "lemon/0.png"]
    assert Path("new/sorted/lemon/0-2.png").read_bytes() == Path("new/b/0.png").read_bytes()
    assert cli("predict", photo_file, "new/a/0.png").frame["file"].tolist() == ["0.png"]


def test_a_class_name_cannot_lead_out_of_its_folder():
    names = folder_names(["../up", "/root", "..", "a", "A", "_unsure", "CON", "x" * 999, "é"])
    assert names[:7] == ["%2E.%2Fup", "%2Froot", "%2E%2E", "a", "A-2", "_unsure-2", "_CON"]
    assert (len(names[7]), names[8]) == (200, "é")


def test_photos_from_several_folders_fit_evaluate_and_calibrate(cli, tmp_path):
    for seed, name in enumerate(("old", "new", "fresh")):
        save_photos(tmp_path / name, *draw_photos(45, seed))
    (tmp_path / "fresh/lime/broken.jpg").touch()
    fitted = cli("fit", "old", "new", "-o", "m")
    assert (
        "90 images of 3 classes. Features are raw pixels and a colour histogram, chosen"
        in fitted.out
    )
    assert json.loads(cli("evaluate", "m", "fresh", "--json").out)["accuracy"] == 1
    assert "45 of these 45" in cli("evaluate", "m", "old").err
    result = cli("calibrate", "m", "fresh", "-o", "m2")
    assert "broken.jpg" in result.err
    assert re.match("Certified on 4[45]", result.out)


def test_the_demo_reads_digits_and_overwrites_nothing(cli):
    Path("polytome-demo").mkdir()
    Path("polytome-demo/train.csv").write_text("mine")
    cli("demo")
    predictions = pd.read_csv("polytome-demo-2/predictions.csv")
    assert (predictions["prediction"] == predictions["digit"]).mean() > 0.97
    assert Path("polytome-demo/train.csv").read_text() == "mine"
