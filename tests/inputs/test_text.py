import importlib.util
import json
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fruit_frame, notes_frame
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polytome
from polytome import Classifier, InputError, MLPClassifier
from polytome.inputs.sentence import _tokens
from polytome.inputs.terms import terms, words

SCRIPTS = {
    "Russian": ({"a": ["плесень", "плесенью"], "b": ["вмятина"]}, "ящик на линии был утром", " "),
    "Hindi": ({"a": ["फफूंदी"], "b": ["कीड़े"]}, "आज सुबह पेटी में देखा गया", " "),
    "Chinese": ({"a": ["霉", "发霉"], "b": ["虫", "虫害"]}, "今天 箱子 里面 发现 水果 早上", ""),
    "Thai": ({"a": ["เชื้อรา"], "b": ["แมลง"]}, "วันนี้ พบ ใน กล่อง ผลไม้ เช้า", ""),
}


def kinds(model):
    return {each.name: each.kind for each in model.schema_.columns}


def quick(**settings):
    return Classifier(families="linear", folds=3, random_state=0, **settings)


@pytest.fixture(scope="module")
def notes_model():
    return Classifier(random_state=0).fit(notes_frame(300, 0), "label")


@pytest.fixture(scope="module")
def documented():
    path = Path(__file__).parents[2] / "examples" / "onnx_text.py"
    spec = importlib.util.spec_from_file_location("onnx_text", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_the_rule_for_terms_is_the_one_that_model_files_hold():
    others = ["\tab", "ab\t", " a", "ab", "b ", " ab", "ab ", " ab "]
    expected = {2 * zlib.crc32(b"ab") + 1, *(2 * zlib.crc32(each.encode()) for each in others)}
    assert terms("(Ａb).") == expected
    assert words("कीड़े, 发霉! It’s 5%") == ["कीड़े", "发", "霉", "!", "it", "s", "5", "%"]


@given(st.text())
def test_the_documented_step_gives_the_same_terms(documented, text):
    assert sorted(documented.terms(text)) == sorted(terms(text))


def test_a_note_is_read_as_language(notes_model):
    assert notes_model.score(notes_frame(200, 1), "label") == 1
    slips = pd.DataFrame({"note": ["The crate is MOULDYY", "larva seen today", "bruising, bay 4"]})
    assert notes_model.predict(slips).tolist() == ["mould", "pest", "bruise"]


@pytest.mark.parametrize("note", [None, "", "qzx vvk jjw", "ящик на линии", "the crate from bay"])
def test_a_note_that_says_nothing_is_not_accepted(notes_model, note):
    assert notes_model.decide(pd.DataFrame({"note": [note]}))[0] != "accept"


def test_a_note_longer_than_any_in_training_keeps_its_words(notes_model):
    long = " ".join(notes_frame(40, 2, {"x": ["the"]})["note"]) + " spores mouldy"
    assert notes_model.predict(pd.DataFrame({"note": [long]}))[0] == "mould"


def test_a_note_gives_one_answer_in_any_batch(notes_model):
    X = notes_frame(200, 1)
    assert_allclose(notes_model.predict_proba(X[7:8])[0], notes_model.predict_proba(X)[7], 1e-9)


@pytest.mark.parametrize("script", SCRIPTS)
def test_any_script_is_read(script):
    faults, fillers, space = SCRIPTS[script]
    train, new = (notes_frame(200, seed, faults, fillers.split(), space) for seed in (0, 1))
    assert quick().fit(train, "label").score(new, "label") > 0.97


def test_a_network_alone_reads_a_summary_of_the_text():
    model = MLPClassifier(folds=2, random_state=0).fit(notes_frame(300, 0), "label")
    assert model.score(notes_frame(100, 1), "label") > 0.95


def test_a_dirty_category_is_read_by_its_pieces(random):
    def jobs(n):
        labels = random.choice(["engineer", "teacher", "driver"], n)
        cuts = random.integers(6, size=n)
        slips = [
            w[:c] + random.choice(list("abcdefghij")) + w[c + 1 :]
            for w, c in zip(labels, cuts, strict=True)
        ]
        return pd.DataFrame({"job": slips, "noise": random.normal(size=n)}), labels

    model = quick().fit(*jobs(300))
    assert kinds(model)["job"] == "text"
    assert model.score(*jobs(200)) > 0.97


def test_names_and_ids_stay_out_of_the_file(random, tmp_path):
    frame = fruit_frame(600, 0).sort_values("label")
    first, last = ([f"{s}{a}{b}" for a in "aeiou" for b in "klmnrst"] for s in ("Jo", "Smi"))
    frame["buyer"] = [f"{random.choice(first)} {random.choice(last)}" for _ in range(600)]
    frame["ticket"] = [f"TK-{n:05}" for n in range(600)]
    frame["photo"] = [f"{label}_{n}.jpg" for n, label in enumerate(frame["label"])]
    frame["remark"] = random.permutation(notes_frame(600, 0)["note"])
    model = quick().fit(frame, "label")
    assert {name for name, _ in model.schema_.left_out} == {"buyer", "ticket", "photo", "remark"}
    model.save(tmp_path / "m")
    assert b"Smi" not in (tmp_path / "m").read_bytes()


def test_names_that_repeat_by_chance_are_left_out():
    frame = fruit_frame(300, 0).assign(buyer=[f"Customer {n}" for n in range(300)])
    frame.loc[:9, "buyer"] = frame["buyer"][10:20].tolist()
    assert "buyer" not in kinds(quick().fit(frame, "label"))


def test_notes_from_a_few_groups_are_still_read(random):
    frame = notes_frame(300, 0).assign(noise=random.normal(size=300))
    assert kinds(quick().fit(frame, "label", groups=np.arange(300) // 50))["note"] == "text"


def test_an_encoder_with_no_text_to_read_is_pointed_out():
    with pytest.warns(polytome.Note, match="encoder is unused"):
        quick(text_encoder="any/name").fit(fruit_frame(60, 0), "label")


def test_only_words_that_several_rows_use_are_kept():
    frame = notes_frame(300, 0)
    frame.loc[:1, "note"] += " Zbigniew"
    frame.loc[:2, "note"] += " forklift"
    (note,) = quick().fit(frame, "label").schema_.columns
    assert 2 * zlib.crc32(b"forklift") + 1 in note.keys
    assert not {2 * zlib.crc32(b"zbigniew") + 1, 2 * zlib.crc32(b"zbig")} & set(note.keys)


def test_a_column_can_be_named_as_text(cli):
    frame = fruit_frame(90, 0)
    frame.to_csv("fruit.csv", index=False)
    cli("fit", "fruit.csv", "-o", "m", "--text", "grower", "--model", "mlp", "--folds", 2)
    assert kinds(polytome.load("m"))["grower"] == "text"
    with pytest.raises(InputError, match="both text and a category"):
        quick(text="grower", categorical="grower").fit(frame, "label")


@pytest.mark.parametrize("name", ["merchant_id", "lane"])
def test_whole_numbers_that_are_codes_are_categories(name, random):
    codes, classes = random.choice(90_000, 150, replace=False), random.integers(3, size=150)

    def sales(n):
        which, age = random.integers(150, size=n), random.integers(18, 70, n)
        return pd.DataFrame({name: codes[which], "age": age}), classes[which]

    model = quick().fit(*sales(1500))
    assert kinds(model) == {name: "category", "age": "number"}
    assert model.score(*sales(300)) > 0.97


def test_whole_numbers_that_are_amounts_stay_numbers(random):
    age, staff = random.integers(18, 90, 3000), random.integers(200, size=3000)
    staff[::2] = 0
    y = np.where(staff == 0, 2, age // 12 % 2)
    X = pd.DataFrame({"age": age, "staff": staff, "no_of_rooms": random.integers(9, size=3000)})
    assert set(kinds(quick().fit(X, y)).values()) == {"number"}


def test_a_sentence_encoder_knows_words_that_training_never_had(text_encoder, documented, tmp_path):

    model = quick(text_encoder=text_encoder).fit(notes_frame(150, 0), "label")
    model.save(tmp_path / "m")
    new = pd.DataFrame({"note": ["insects and bugs", "fungus and mildew", "knocked and injured"]})
    assert polytome.load(tmp_path / "m").predict(new).tolist() == ["pest", "mould", "bruise"]

    tokenizer = model.schema_.columns[0].tokenizer
    vocabulary = json.loads(tokenizer)["model"]["vocab"]
    texts = ["", "Müller’s crate\tis 50% mouldy!", "发霉 🍋 xyzzyq", "word " * 40]
    ours = [documented.tokens(text, vocabulary, 24) for text in texts]
    assert ours == _tokens(tokenizer, texts, 24).tolist()


def test_a_folder_that_holds_no_sentence_encoder_is_refused(tmp_path):
    with pytest.raises(InputError, match="lacks config"):
        quick(text_encoder=str(tmp_path)).fit(notes_frame(60, 0), "label")
