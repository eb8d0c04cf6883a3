"""Items that a model chose train the next one, and judge nothing."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from helpers import draw_photos, fruit_frame, save_photos

import polytome
from polytome.report import evaluate, out_of_fold
from polytome.serve import create_app


def quick(**settings):
    return polytome.Classifier(families=["linear"], random_state=0, **settings)


def test_hard_cases_leave_the_share_that_is_accepted_and_can_be_suspects():
    train, pile, fresh = (fruit_frame(n, s, spread=3) for s, n in enumerate((800, 9000, 3000)))
    old = quick().fit(train, "label")
    hard = pile.iloc[np.argsort(old.predict_proba(pile).max(axis=1))[:400]]
    both, chosen = pd.concat([train, hard]), np.arange(1200) >= 800
    both.iloc[-1] = [190, 20, "Côte", True, "lime"]
    new, naive = quick().fit(both, "label", chosen=chosen), quick().fit(both, "label")
    before, after = ((m.decide(fresh) == "accept").mean() for m in (old, new))
    assert after > before - 0.05
    accuracy = new.score(fresh, "label")
    assert new.fitted_.training.accuracy == pytest.approx(accuracy, abs=0.05)
    assert naive.fitted_.training.accuracy < accuracy - 0.1
    assert new.out_of_fold_.rows.tolist() == list(range(800))
    findings = out_of_fold(new, both)
    assert findings.metrics.items == 800
    assert 1200 in [case.item for case in findings.suspects]


def test_with_only_hard_cases_nothing_is_promised_or_certified(fruit, fruit_model):
    model = quick().fit(*fruit, chosen=np.ones(300, bool))
    assert model.score(*fruit) > 0.95
    assert "accept" not in model.decide(fruit[0])
    hard = fruit_frame(60, 5).assign(polytome_picked="chosen")
    with pytest.raises(polytome.InputError, match="cannot certify"):
        model.calibrate(hard, "label")
    assert "all chosen by a model" in evaluate(fruit_model, hard, "label").notes[-1]
    mixed = hard.assign(polytome_picked=["chosen", "random", "random"] * 20)
    assert evaluate(fruit_model, mixed, "label").metrics.items == 40
    with pytest.raises(polytome.InputError, match="True or False for each of the 300"):
        quick().fit(*fruit, chosen=[1, 2])


def test_rows_that_the_service_kept_do_not_judge(fruit_model, tmp_path):
    rows = [{"weight_g": 900 + n, "hue": n, "grower": "Côte", "ripe": True} for n in range(9)]
    TestClient(create_app(fruit_model, doubtful=tmp_path), "http://localhost").post(
        "/predict", json={"rows": rows}
    )
    pd.read_csv(kept := next(tmp_path.glob("rows-*"))).assign(label="lime").to_csv(
        kept, index=False
    )
    fruit_frame(90, 1).to_csv(tmp_path / "train.csv", index=False)
    model = quick().fit(polytome.read([tmp_path / "train.csv", kept]), "label")
    assert (model.fitted_.training.class_counts.sum(), len(model.fitted_.evidence)) == (99, 90)


def test_sorted_copies_do_not_judge_wherever_they_are_moved(cli, photo_file):
    def judges(*data):
        cli("fit", *data, "-o", "m.polytome", "--features", "colour", "--model", "gp", "--folds", 2)
        model = polytome.load("m.polytome").fitted_
        return model.training.class_counts.sum(), len(model.evidence)

    save_photos(Path("train"), *draw_photos(30, 1))
    save_photos(Path("new"), *draw_photos(12, 2))
    save_photos(Path("new"), *draw_photos(4, 3, {"plum": (90, 20, 140)}))
    cli("predict", photo_file, "new", "--sort-into", "sorted")
    Path("sorted/plum").mkdir()
    doubtful = list(Path("sorted").glob("_un*/*"))
    for path in doubtful:
        shutil.copy(path, Path("train/lime"))
        path.rename(Path("sorted/plum", path.name))
    assert len(doubtful) >= 4
    assert judges("train") == (30 + len(doubtful), 30)
    # Without the hard ones, those that the model accepted would flatter.
    assert judges("train", "sorted")[1] == 30
    assert judges("sorted") == (16, 16)


@pytest.mark.parametrize("edit", [lambda f: f.rename(columns=str.upper), lambda f: f.iloc[:, ::-1]])
def test_a_labels_file_may_be_tidied_in_a_spreadsheet(edit, tmp_path):
    records = {"polytome_picked": ["random", "chosen"] * 15, "polytome_guess": "lime"}
    edit(fruit_frame(30, 0).assign(**records)).to_csv(tmp_path / "labels.csv", index=False)
    table = polytome.read(tmp_path / "labels.csv")
    assert (table.label_column.lower(), table.shape, table.fair.sum()) == ("label", (30, 5), 15)
