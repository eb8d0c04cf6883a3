import json

import numpy as np
import pandas as pd
import pytest
from helpers import draw_photos, fruit_frame, sparse_rows, tickets_frame
from numpy.testing import assert_allclose

import polytome
import polytome.report
from polytome.data import files
from polytome.inputs import photo_training
from polytome.runtime import spill
from polytome.runtime.sources import Batch, Features
from polytome.training import overlap, pipeline, recipes


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(recipes, "MOST_SAMPLED", 1000)
    monkeypatch.setattr(spill, "SHARD_BYTES", 20_000)
    monkeypatch.setattr(files, "_BATCH_CELLS", 2000)


def batches_of(frame, *extra):
    parts = [frame.iloc[start : start + 500] for start in range(0, len(frame), 500)]
    features = frame.columns.difference(["label", *extra])
    return [(p[features], p["label"], *(p[name] for name in extra)) for p in parts]


@pytest.fixture
def trained_on(monkeypatch):
    """Every row that reaches the disk, to be trained on."""
    seen = []

    def recording(*arguments):
        source = spill.spill(*arguments)
        seen.append(next(source.in_order(len(source))))
        return source

    monkeypatch.setattr(pipeline, "spill", recording)
    return seen


def test_shards_give_every_row_once_and_undo_the_order():
    rows = np.arange(3001)
    batches = [
        Batch(Features.of(r[:, None] * 1.0), r // 1001, r * 0.5, r)
        for r in np.array_split(rows, 17)
    ]
    source = spill.spill(batches, 3100, 3, None, 0)
    stream = source.shuffled(3001, 0)
    first, second = next(stream), next(stream)
    assert len(source.shards) > 3
    assert sorted(first.groups) == sorted(second.groups) == rows.tolist()
    assert (first.groups != second.groups).mean() > 0.9
    assert (first.features.vectors[:, 0] == first.groups).all()
    assert np.bincount(first.labels[:300]).min() > 70
    assert_allclose(source.class_weights(3), np.bincount(rows // 1001, rows * 0.5))


@pytest.mark.parametrize("kind", [polytome.MLPClassifier, polytome.GPClassifier])
def test_a_stream_sorted_by_class_trains_as_well_as_rows_in_memory(kind):
    frame, test = fruit_frame(6000, 0, spread=4), fruit_frame(3000, 1, spread=4)
    whole = kind(random_state=0, folds=1).fit(frame.drop(columns="label"), frame["label"])
    streamed = kind(random_state=0).fit_batches(batches_of(frame.sort_values("label")))
    ours, theirs = (
        polytome.report.evaluate(m, test, test["label"]).metrics.log_loss for m in (streamed, whole)
    )
    assert ours < 1.05 * theirs
    assert streamed.fitted_.training.class_counts.tolist() == [2000] * 3


def test_no_repeat_or_relative_of_a_held_out_row_is_trained_on(trained_on):
    frame = fruit_frame(2000, 0).assign(weight=1.0, farm=np.arange(2000) % 401)
    frame = pd.concat([frame, frame.assign(farm=None)], ignore_index=True)
    frame.loc[3999, ["label", "hue"]] = "kumquat", 1.0
    model = polytome.MLPClassifier(epochs=0.1).fit_batches(batches_of(frame, "weight", "farm"))
    held = frame.iloc[model.out_of_fold_.rows]
    assert (held["label"] == model.classes_[model.out_of_fold_.labels]).all()
    key = ["weight_g", "hue", "grower", "ripe"]
    twins = (
        frame[key]
        .astype(str)
        .merge(held[key].astype(str).drop_duplicates(), "left", indicator=True)
    )
    related = (twins["_merge"] == "both") | frame["farm"].isin(held["farm"].dropna())
    assert len(trained_on[0].labels) == (~related).sum() > 2000
    assert "kumquat" in model.classes_


def test_batches_that_cannot_be_read_twice_are_refused():
    batches = batches_of(fruit_frame(3000, 0))

    class Shrinking:
        def __iter__(self):
            batches.pop()
            return iter(batches)

    with pytest.raises(polytome.InputError, match="read twice"):
        polytome.Classifier().fit_batches(iter(batches))
    with pytest.raises(polytome.InputError, match="changed between"):
        polytome.Classifier().fit_batches(Shrinking())


def test_a_partitioned_parquet_folder_is_one_table(cli, tmp_path):
    frame = fruit_frame(4000, 0).sort_values("label", ignore_index=True).reset_index(names="n")
    frame.to_parquet("data", partition_cols="label")
    (tmp_path / "data" / "_SUCCESS").touch()
    frame.to_csv("same.csv", index=False)
    fit = cli("fit", "data", "-o", "m", "--model", "mlp", "--out-of-fold", "held.csv")
    assert "'n' only numbers the rows" in fit.err
    assert "4,000 rows" in fit.out
    assert "on the CPU" in fit.out
    held = pd.read_csv("held.csv")
    assert (held["label"] == frame["label"].to_numpy()[held["row"] - 1]).all()
    assert cli("predict", "m", "data").out == cli("predict", "m", "same.csv").out
    scores = json.loads(cli("evaluate", "m", "data", "same.csv", "--json").out)
    assert (scores["items"], scores["accuracy"]) == (8000, pytest.approx(1, abs=0.005))
    assert sorted(p.name for p in tmp_path.iterdir()) == ["data", "held.csv", "m", "same.csv"]


def test_training_rows_never_certify_even_when_too_many_to_remember(monkeypatch):
    for module in (overlap, polytome.data.fingerprints):
        monkeypatch.setattr(module, "MOST_REMEMBERED", 50)
    frame = fruit_frame(300, 0)
    X, y = frame.drop(columns="label"), frame["label"]
    with pytest.raises(polytome.InputError, match="No item is new"):
        polytome.MLPClassifier().fit(X, y).calibrate(X, y)


@pytest.mark.parametrize("settings", [("colour", "gp"), ("auto", "cnn")])
def test_images_too_large_for_memory_train_from_disk(monkeypatch, tmp_path, trained_on, settings):
    monkeypatch.setattr(photo_training, "MEMORY_BYTES", 0)
    images, labels = draw_photos(240, 0)
    (tmp_path / "broken.png").write_text("no")
    with pytest.warns(UserWarning, match="broken.png"):
        model = polytome.ImageClassifier(*settings, epochs=8, random_state=0).fit(
            [tmp_path / "broken.png", *images], ["lime", *labels]
        )
    assert len(trained_on[0].labels) + len(model.out_of_fold_.rows) == 240
    assert model.score(*draw_photos(60, 1)) > 0.95


def test_rows_of_several_files_keep_their_numbers_past_unlabelled_ones(cli):
    frame = fruit_frame(90, 0)
    frame.loc[[3, 50], "label"] = None
    frame[:40].to_csv("a.csv", index=False)
    frame[40:].iloc[:, ::-1].to_csv("b.csv", index=False)
    fit = cli("fit", "a.csv", "b.csv", "-o", "m", "--model", "mlp", "--out-of-fold", "held.csv")
    held = pd.read_csv("held.csv")
    assert "(rows 4, 51)" in fit.err
    assert (held["row"] - 1).tolist() == frame["label"].dropna().index.tolist()
    assert held["label"].tolist() == frame["label"].dropna().tolist()


def test_dates_notes_and_codes_are_learned_from_a_stream(trained_on):
    model = polytome.Classifier(random_state=0).fit_batches(batches_of(tickets_frame(5000, 0)))
    assert len(trained_on[0].labels) > 2000
    assert model.score(tickets_frame(500, 1), "label") > 0.98


def test_sparse_rows_are_learned_from_a_stream(trained_on):
    model = polytome.Classifier(random_state=0).fit_batches(
        [sparse_rows(500, seed) for seed in range(6)]
    )
    assert len(trained_on[0].labels) > 2000
    assert model.score(*sparse_rows(500, 9)) > 0.98
