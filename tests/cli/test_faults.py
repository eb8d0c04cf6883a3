"""Real processes that are killed, or that run out of disk."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import draw_photos, fruit_frame, save_photos


def command_after(code):
    return [sys.executable, "-c", f"import resource, signal; {code}; import polytome.__main__"]


# A job that a shell put in the background inherits a deaf ear for Ctrl-C.
INTERRUPTIBLE = command_after("signal.signal(signal.SIGINT, signal.default_int_handler)")
WITH_FULL_DISK = command_after("resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))")


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_predict_leaves_the_earlier_output(tmp_path, fruit_file, kill):
    header, _, rows = fruit_frame(1000, 1).to_csv(index=False).partition("\n")
    (tmp_path / "new.csv").write_text(f"{header}\n{rows * 2000}")
    (tmp_path / "out.csv").write_text("earlier")
    arguments = [*INTERRUPTIBLE, "predict", fruit_file, "new.csv", "-o", "out.csv"]

    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(
            path.exists() and path.stat().st_size for path in tmp_path.glob(".*.part")
        ):
            time.sleep(0.05)
        process.send_signal(kill)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode
    assert (tmp_path / "out.csv").read_text() == "earlier"
    left = {path.suffix for path in tmp_path.iterdir()}
    assert left == ({".csv", ".part"} if kill == signal.SIGKILL else {".csv"})


@pytest.mark.parametrize("command", ["fit", "predict", "evaluate"])
def test_a_full_disk_harms_no_file(tmp_path, fruit_file, command):
    fruit_frame(300, 1).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "out").write_text("earlier")
    before = files_in(tmp_path)
    arguments = {
        "fit": ["data.csv", "--model", "mlp", "-o"],
        "predict": [fruit_file, "data.csv", "-o"],
        "evaluate": [fruit_file, "data.csv", "--report"],
    }[command]
    done = subprocess.run(
        [*WITH_FULL_DISK, command, *arguments, "out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "Error: out: File too large.")
    assert "cache" not in done.stderr
    assert files_in(tmp_path) == before


def test_no_command_overwrites_a_file_inside_its_input_folder(cli, photo_file, fruit_file):
    photo = save_photos(Path("photos"), *draw_photos(3, 0))[0]
    Path("parts").mkdir()
    fruit_frame(30, 0).to_parquet(part := Path("parts/0.parquet"))
    Path("link").symlink_to(photo)
    before = photo.read_bytes(), part.read_bytes()
    cli("fit", "photos", "-o", photo, status=2)
    cli("predict", photo_file, "photos", "-o", "link", status=2)
    cli("evaluate", photo_file, "photos", "--report", photo, status=2)
    cli("predict", fruit_file, "parts", "-o", part, status=2)
    assert (photo.read_bytes(), part.read_bytes()) == before


def test_an_interrupt_during_garbage_collection_is_not_lost():
    code = """
import gc, signal, time
from polytome.cli import process
process.prepare()
gc.callbacks.append(lambda *_: gc.callbacks.clear() or signal.raise_signal(signal.SIGTERM))
gc.collect()
for _ in range(2000):
    time.sleep(0.01)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (143, b"")
