"""The examples run as a user would run them, and so does the Python in the manual."""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import draw_photos, fruit_frame, save_photos

ROOT = Path(__file__).parents[1]
RELEASED_EXAMPLES = (
    *("big_table", "fruit_sorter", "mnist", "onnx_only"),
    *("softmax_by_hand", "three_classes", "three_classes_mcmc"),
)


def manual_code():
    """By page: today's, and the release's where that differs."""
    pages = {p.name: p.read_text() for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
    for section in (ROOT / "tests/released-manual.md").read_text().split("\n## ")[1:]:
        pages[f"released {section.split()[0]}"] = section
    names = {}
    for name, text in pages.items():
        names.setdefault("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), name)
    return {name: code for code, name in names.items() if code}


PAGES = manual_code()


@pytest.fixture
def run(tmp_path):
    def output(script, *arguments):
        command = [sys.executable, ROOT / "examples" / script, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return output


@pytest.mark.parametrize(
    ("script", "expected", "pictures"),
    [
        ("three_classes.py", r"ELBO from -506.7604 to -62.41", 2),
        ("three_classes_mcmc.py", r"Converged: True", 1),
        ("big_table.py", r"accuracy: 0.9[89]", 1),
        ("softmax_by_hand.py", r"(?s)0.3567.*1.1087.*2.3026.*0.2014 = 0.2014", 0),
    ],
)
def test_examples_that_need_no_data(run, script, expected, pictures, tmp_path):
    assert re.search(expected, run(script))
    assert len(list(tmp_path.glob("*.png"))) == pictures


def test_the_fruit_sorter(run, shared, hub):
    photos = shared / "data/images/shop-citrus"
    *files, frame = run("fruit_sorter.py", photos / "train", photos / "test/lime").splitlines()
    assert sum(" lime " in line for line in files) > 0.8 * len(files)
    assert frame == f"From an OpenCV frame: {files[0].split()[1]}"


def test_mnist(run, shared):
    lines = run("mnist.py", shared / "data/images/mnist.npz", "2000").splitlines()
    assert len(lines) == 4
    assert min(float(line.split()[-1]) for line in lines) > 0.9


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("fruit", "fresh")):
        fruit_frame(240, seed).to_csv(f"{name}.csv", index=False)
    save_photos(tmp_path / "photos", *draw_photos(45, seed=0))
    names = {"__name__": "__main__"}
    exec(PAGES[page], names)
    assert "model" in names


def test_the_released_examples_are_the_ones_that_run():
    """To change one, first copy it into tests/, and run that copy too."""
    content = b"".join(
        (ROOT / "examples" / f"{name}.py").read_bytes() for name in RELEASED_EXAMPLES
    )
    assert hashlib.sha256(content).hexdigest()[:16] == "a1140cb4baf71de3"
