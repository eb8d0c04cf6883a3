import errno
import os
import pickle

import numpy as np
import pytest
import safetensors.numpy

import polytome
from polytome import InputError
from polytome.model import file as model_file


def test_saving_and_loading_changes_nothing(fruit_model, fruit_file, fruit, tmp_path):
    loaded = polytome.load(fruit_file)
    for ours, theirs in zip(loaded.outputs(fruit[0]), fruit_model.outputs(fruit[0]), strict=True):
        assert (ours == theirs).all()
    assert loaded.get_params() == fruit_model.get_params()
    assert loaded.fitted_.training.versions["polytome"] == polytome.__version__
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == fruit_file.read_bytes()


def test_damaged_foreign_and_newer_files_are_told_apart(
    fruit_model, fruit_file, tmp_path, monkeypatch
):
    whole, path = fruit_file.read_bytes(), tmp_path / "m"
    cases = [
        (whole[: len(whole) // 2], "cut short"),
        (b"", "cut short"),
        (pickle.dumps([1]), "not a Polytome model"),
        (safetensors.numpy.save({"a": np.zeros(1)}), "but not a Polytome model"),
        (whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], "checksum"),
        (whole.replace(b"lemon", b"melon"), "checksum"),
    ]
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            polytome.load(path)
    with monkeypatch.context() as newer:
        newer.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        fruit_model.save(path)
    with pytest.raises(InputError, match="Upgrade Polytome"):
        polytome.load(path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_failed_save_leaves_the_older_file_whole(failure, fruit_model, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    (path := tmp_path / "m").write_bytes(b"older")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fruit_model.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"older"]


def test_names_and_ids_stay_out_of_the_file(fruit, tmp_path):
    X = fruit[0].assign(
        picker=[f"person-{n}" for n in range(300)],
        site=["lone-site"] + [f"s{n % 40}" for n in range(299)],
    )
    polytome.MLPClassifier(epochs=1, folds=2).fit(X, fruit[1]).save(tmp_path / "m")
    assert not any(word in (tmp_path / "m").read_bytes() for word in (b"person-", b"lone-site"))
