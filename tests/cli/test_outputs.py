"""No output is lost, doubled or changed on its way back into a fit."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import draw_photos, fruit_frame, save_photos
from starlette.testclient import TestClient

import polytome
from polytome.serve import create_app, doubtful


def shell(line, folder):
    line = f'polytome() {{ "{sys.executable}" -m polytome "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, check=False)


@pytest.mark.parametrize("output", ["- >>", "/dev/stdout >>", "/dev/fd/3 3>>"])
def test_output_that_the_shell_appends_keeps_what_was_there(output, fruit_file, tmp_path):
    fruit_frame(3, 1).to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "all.csv").write_text("earlier\n")
    assert not shell(
        f"polytome predict {fruit_file} new.csv -o {output} all.csv", tmp_path
    ).returncode
    first, header, *rows = (tmp_path / "all.csv").read_text().splitlines()
    assert (first, header[:14], len(rows)) == ("earlier", "row,prediction", 3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.csv", "new.csv"]


def test_predict_reads_a_pipe_and_never_appends_to_its_input(cli, fruit_file, tmp_path):
    fruit_frame(30, 1).to_csv("new.csv", index=False)
    piped = shell(f"cat new.csv | polytome predict {fruit_file} -", tmp_path)
    assert piped.stdout.decode() == cli("predict", fruit_file, "new.csv").out
    refused = shell(f"polytome predict {fruit_file} new.csv -o - >> new.csv", tmp_path)
    assert b"also an input" in refused.stderr


def test_a_list_on_standard_output_is_not_mixed_with_the_summary(cli, fruit_file):
    fruit_frame(30, 1).replace({"lime": "lemon"}).to_csv("t.csv", index=False)
    result = cli("evaluate", fruit_file, "t.csv", "--suspects", "-")
    assert len(result.frame) == 10
    assert "Accuracy" in result.err


def test_labels_that_two_programs_wrote_differently_are_one_class(cli):
    frame = fruit_frame(90, 0).assign(label=[0, 1, 1] * 30)
    frame[:45].to_csv("a.csv", index=False)
    frame[45:].astype({"label": float}).to_csv("b.csv", index=False)
    assert (
        "'0.0', '1.0' are read as '0', '1'"
        in cli("fit", "a.csv", "b.csv", "-o", "m", "--model", "mlp").err
    )
    assert polytome.load("m").fitted_.training.class_counts.tolist() == [30, 60]


def test_doubtful_rows_keep_their_fields_and_fit_as_they_were_sent(cli, monkeypatch):
    frame = fruit_frame(120, 0).assign(
        grower=["-ve", "+ve"] * 60, sample=[f"s{n}" for n in range(120)]
    )
    frame.to_csv("train.csv", index=False, decimal=",")
    options = ["--target", "label", "--model", "mlp", "--folds", 2, "-o"]
    cli("fit", "train.csv", *options, "m")
    monkeypatch.setattr(doubtful, "SECONDS_BETWEEN_LOOKS", 0)
    client = TestClient(create_app(polytome.load("m"), None, Path("kept"), 150), "http://localhost")
    row = {"weight_g": 900.125, "hue": 30, "grower": "-ve", "ripe": True, "sample": "x1", "line": 4}
    for _ in range(2):
        for _ in range(5):
            client.post("/predict", json={"rows": [row]})
        (path,) = Path("kept").iterdir()
        kept = pd.read_csv(path.rename("kept.csv"))
        assert 1 < len(kept) < 5
    assert kept.loc[0, ["grower", "sample", "line"]].tolist() == ["'-ve", "x1", 4]
    kept.assign(label="orange").to_csv("kept.csv", index=False)
    assert "Left out 'line'" in cli("fit", "train.csv", "kept.csv", *options, "m2").err
    assert polytome.load("m2").schema_.columns[2].vocabulary == ("+ve", "-ve")
    assert polytome.read(["train.csv", "kept.csv"]).to_polars()["weight_g"][-1] == 900.125


def copies():
    return sorted(path.relative_to("sorted").as_posix() for path in Path("sorted").rglob("*.png"))


def test_sorting_again_moves_its_own_copies_and_leaves_a_persons(cli, photo_file, tmp_path):
    save_photos(tmp_path / "new", *draw_photos(2, 5))
    command = ["predict", photo_file, "new", "--sort-into", "sorted"]
    cli(*command)
    assert copies() == ["lemon/0.png", "lime/1.png"]
    assert "Moved 2 images" in cli(*command, "--max-error", "0.0001").err
    assert copies() == ["_unsure/0.doubtful.png", "_unsure/1.doubtful.png"]
    Path("sorted/_unsure/0.doubtful.png").rename("sorted/lime/0.png")
    assert "Left 1 image" in cli(*command).err
    assert copies() == ["lime/0.png", "lime/1.png"]


def test_two_photos_with_the_longest_name_are_both_sorted_once(cli, photo_file, tmp_path):
    images = draw_photos(4, 0)[0][::3]
    for path in save_photos(tmp_path / "new", images, ["a", "b"]):
        path.rename(path.with_name("é" * 125 + "x.png"))
    for _ in range(2):
        cli("predict", photo_file, "new", "--sort-into", "sorted", "-o", "out.csv")
        assert len(copies()) == 2
