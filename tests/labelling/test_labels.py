"""The page's routes, with its background steps run by hand."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from helpers import draw_photos, fruit_frame, notes_frame, save_photos

import polytome
from polytome.labelling import create_app, views
from polytome.labelling.app import open_session
from polytome.labelling.labels import Answer
from polytome.labelling.refitting import Refit


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = fruit_frame(200, 3, spread=2)
    frame.drop(columns="label").to_csv("pile.csv", index=False)
    return frame


def opened(data="pile.csv", **settings):
    session = open_session(Path(data), Path("labels.csv"), Refit(**settings))
    while session.read_more():
        pass
    session.propose()
    return session


def answer(session, truth, rows):
    keys = session.labels.pile.keys
    step, _ = session.labels.answer([Answer(keys[row], truth[row]) for row in rows])
    session.propose()
    return step


def saved():
    return pd.read_csv("labels.csv", keep_default_na=False)


def test_the_random_sample_takes_in_the_hard_items_that_were_chosen_first(rows):
    session = opened()
    lottery = list(session.labels.drawn())
    answer(session, rows["label"], [lottery[0], lottery[2], lottery[9]])
    assert saved()["polytome_picked"].tolist() == ["random", "chosen", "chosen"]
    step = answer(session, rows["label"], [lottery[1]])
    assert saved()["polytome_picked"].tolist() == ["random", "random", "chosen", "random"]
    session.labels.undo(step)
    assert saved()["polytome_picked"].tolist() == ["random", "chosen", "chosen"]
    assert opened().next_rows()[0] == lottery[1]


def test_a_stale_tab_overwrites_nothing_and_follows_a_renaming():
    labels = opened().labels
    a, b, c = labels.pile.keys[:3]
    labels.answer([Answer(a, "lime", guess="lemon")])
    labels.rename("lime", "=green")
    stale = [Answer(a, "lemon", guess="lemon"), Answer(b, "lime", guess="lime")]
    assert labels.answer([*stale, Answer(c, instead="skipped")])[1] == 1
    assert saved()["label"].tolist() == ["'=green", "'=green", ""]
    assert saved()["polytome_answer"].tolist() == ["changed", "confirmed", "skipped"]
    labels.answer([Answer(a, "lemon", was="=green")])
    merging = labels.rename("lemon", "=green")
    assert labels.counts["=green"] == 2
    labels.undo(merging)
    assert opened().labels.counts == {"lemon": 1, "=green": 1, "": 1}


def test_labels_outlast_edits_by_hand_and_changes_to_the_pile(rows):
    session = opened()
    answer(session, rows["label"], range(6))
    saved().replace("lime", "key lime").to_csv(
        "labels.csv", index=False, sep=";", encoding="utf-8-sig"
    )
    answer(session, rows["label"], [6])
    assert session.labels.counts == {"lemon": 3, "key lime": 2, "orange": 2}
    rows.drop(columns="label")[3:][::-1].to_csv("pile.csv", index=False)
    session = opened()
    assert (len(session.labels.pile), len(session.labels.records)) == (200, 7)
    session.labels.rename("orange", "mandarin")
    assert saved()["hue"].tolist() == rows["hue"][:7].tolist()


def test_a_full_disk_confirms_nothing(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    client = TestClient(create_app("pile.csv", "labels.csv"), "http://localhost")
    key = client.get("/items").json()["items"][0]["key"]
    monkeypatch.setattr(os, "fsync", full)
    response = client.post("/answers", json={"answers": [{"key": key, "label": "lime"}]})
    assert (response.status_code, client.get("/state").json()["labelled"]) == (507, 0)
    assert "not saved" in response.json()["detail"]


def test_other_files_and_other_runs_are_left_alone(rows):
    rows.to_csv("mine.csv")
    with pytest.raises(polytome.InputError, match="did not write it"):
        create_app("pile.csv", "mine.csv")
    with pytest.raises(polytome.InputError, match="also an input"):
        create_app("pile.csv", "pile.csv")
    with (
        TestClient(create_app("pile.csv", "labels.csv")),
        pytest.raises(polytome.InputError, match="Another"),
    ):
        create_app("pile.csv", "labels.csv")
    notes_frame(9, 0).to_csv("notes.csv", index=False)
    with pytest.raises(polytome.InputError, match="labels of other data"):
        create_app("notes.csv", "labels.csv")


def test_the_access_rules_are_the_services():
    client = TestClient(create_app("pile.csv", "a.csv"), "http://localhost")
    assert client.post("/save", headers={"Origin": "http://other.test"}).status_code == 403
    assert client.get("/items", headers={"Host": "other.test"}).status_code == 403
    assert client.get("/photo", params={"key": "pile.csv"}).status_code == 404
    assert client.post("/answers", content="[").status_code == 422
    assert client.post("/classes", json={"name": "a\0"}).status_code == 422
    client = TestClient(create_app("pile.csv", "b.csv", token="secret"), "http://localhost")
    assert {client.get(path).status_code for path in ("/state", "/items", "/photo?key=a")} == {401}
    assert client.get("/state", headers={"Authorization": "Bearer secret"}).status_code == 200


def test_text_is_grouped_and_guessed_by_its_words():
    notes = notes_frame(300, 0)
    notes[["note"]].to_csv("notes.csv", index=False)
    session = opened("notes.csv")
    assert len(views.page(session, "groups", "", 0)["groups"]) > 2
    for _ in range(3):
        answer(session, notes["label"], session.next_rows())
    right = [notes["label"][row] == name for row, (name, _) in session.proposals.guesses.items()]
    assert sum(right) > 0.9 * len(right) > 200


def test_the_commands_take_the_file_as_it_is(rows, cli, fruit_file):
    rows.drop(columns="label").to_csv("pile.csv", index=False, sep=";", decimal=",")
    session = opened()
    for _ in range(4):
        answer(session, rows["label"], session.next_rows())
    fair = pd.read_csv("labels.csv", sep=";")["polytome_picked"].eq("random").sum()
    assert 20 <= fair < 60
    assert (
        json.loads(cli("fit", "labels.csv", "-o", "m", "--model", "gp", "--json").out)["items"]
        == fair
    )
    assert list(polytome.load("m").feature_names_in_) == ["weight_g", "hue", "grower", "ripe"]
    assert polytome.load("m").score(rows, "label") > 0.9
    key = session.labels.pile.keys[next(session.labels.drawn())]
    session.labels.answer([Answer(key, instead="not one of these")])
    found = cli("evaluate", fruit_file, "labels.csv", "--json")
    assert fair < json.loads(found.out)["items"] < 70
    assert "never saw '(not one of these)'" in found.err
    assert "only a fair sample" in cli("calibrate", fruit_file, "labels.csv", "-o", "c").err


def test_a_doubtful_folder_starts_from_the_model_and_joins_its_training_folders(cli, photo_file):
    images, truth = draw_photos(12, 5)
    save_photos(Path("kept"), images, ["_unsure"] * 12)
    Path("kept/_unsure/0.png").rename("kept/_unsure/cafe\u0301.png")
    Path("kept/_unsure/broken.png").write_text("no image")
    session = opened("kept", model=photo_file)
    items = views.page(session, "next", "", 0)["items"]
    assert sorted(item["guess"] for item in items) == sorted(truth)
    assert "broken.png" in views.state(session)["unreadable_examples"][0]
    session.labels.answer([Answer(item["key"], item["guess"]) for item in items])
    assert len(opened("kept", model=photo_file).labels.pile) == 13
    save_photos(Path("train"), *draw_photos(30, 1))
    cli("fit", "train", "labels.csv", "-o", "m", "--features", "colour", "--model", "gp")
    model = polytome.load("m").fitted_
    assert (model.training.class_counts.sum(), len(model.evidence)) == (42, 30)


def test_a_later_run_finds_the_labels_column_and_refuses_another(rows):
    rows.rename(columns={"label": "kind"}).assign(kind=["lime"] * 3 + [""] * 197).to_csv(
        "pile.csv", index=False
    )
    open_session(Path("pile.csv"), Path("labels.csv"), Refit(), "kind")
    labels = opened().labels
    assert (len(labels.pile), labels.pile.label, labels.counts) == (200, "kind", {"lime": 3})
    with pytest.raises(polytome.InputError, match="differ in the columns 'kind'"):
        open_session(Path("pile.csv"), Path("labels.csv"), Refit(), "label")


def test_row_numbers_stay_out_of_a_model_of_a_few_rows_or_of_repeated_ones(rows):
    def inputs(X):
        model = polytome.Classifier(families=["linear"]).fit(X, "label")
        return [each.name for each in model.schema_.columns]

    (rows := rows.assign(sample=range(200))).drop(columns="label").to_csv("pile.csv", index=False)
    answer(session := opened(), rows["label"], session.next_rows())
    assert "sample" in saved()
    assert "sample" not in inputs(polytome.read("labels.csv"))
    again = rows[:30].assign(hue=50.0, polytome_picked="chosen")
    assert "sample" not in inputs(pd.concat([rows, again]))
