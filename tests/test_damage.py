"""Over ten thousand damaged files, each of which must be read or refused with a clear error."""

import gzip
import io
import json
import os

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import xlwt
from helpers import draw_photos, fruit_frame
from PIL import ExifTags, Image

import polytome
from polytome.data.files import read_table
from polytome.data.images import ImageFormat, read_image
from polytome.inputs.recognition import ColumnChoices, infer_schema
from polytome.model.migrations import FORMAT_VERSION
from polytome.runtime import archive
from polytome.runtime.context import FitContext
from polytome.training.encoding import encode_table

SEED = int(os.environ.get("POLYTOME_FUZZ_SEED", "0"))
SNIPPETS = b'" , ; \n \r \t \0 - % $ e999 1e308 \xff \xef\xbb\xbf 31/02/2024 inf [ {'.split(b" ")


def damaged(content, count, within=None):
    random = np.random.default_rng(SEED)
    for _ in range(count):
        copy = bytearray(content)
        for kind in random.choice(4, random.integers(1, 5), p=[0.35, 0.35, 0.25, 0.05]):
            at = random.integers(min(within or len(copy), len(copy)) + 1)
            new = [random.bytes(1), SNIPPETS[random.integers(len(SNIPPETS))], b"", b""][kind]
            copy[at : at + [1, 0, random.integers(20), len(copy)][kind]] = new
        yield copy


def encoded_file(path):
    table = read_table(path)
    return encode_table(table, infer_schema(table), ColumnChoices(), FitContext())


def saved(suffix):
    frame, file = fruit_frame(12, 0), io.BytesIO()
    if suffix == "excel.csv":
        frame = frame.assign(day="03.11.2024", share="12,5%").iloc[:, [0, 2, 4, 5, 6]]
        return b"Harvest\r\n" + frame.to_csv(sep=";", decimal=",").encode("cp1252")
    if suffix in ("xlsx", "parquet"):
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(file)
        return file.getvalue()
    if suffix == "xls":
        sheet = (book := xlwt.Workbook()).add_sheet("Harvest")
        for top, row in enumerate(
            [list(frame), *frame.astype(object).fillna("").to_numpy().tolist()]
        ):
            for left, cell in enumerate(row):
                sheet.write(top, left, cell)
        book.save(file)
        return file.getvalue()
    if suffix == "jsonl":
        return frame.to_json(orient="records", lines=True).encode()
    text = frame.to_csv(index=False).encode()
    return gzip.compress(text, mtime=0) if suffix == "csv.gz" else text


@pytest.mark.parametrize(
    ("suffix", "count", "least_read"),
    # Much damage is harmless, so a reader that refuses too readily fails too.
    [
        ("csv", 1000, 0.1),
        ("excel.csv", 500, 0.1),
        ("csv.gz", 1000, 0.001),
        ("jsonl", 500, 0.05),
        ("xlsx", 1500, 0.05),
        ("xls", 500, 0.05),
        ("parquet", 1000, 0.02),
    ],
)
def test_a_damaged_table_is_read_or_refused(tmp_path, suffix, count, least_read):
    path, refusals = tmp_path / f"table.{suffix}", []
    path.write_bytes(whole := saved(suffix))
    intact = encoded_file(path).features.vectors
    assert len(intact) == 12
    for content in damaged(whole, count):
        path.write_bytes(content)
        try:
            encoded = encoded_file(path)
        except polytome.InputError as error:
            refusals.append(str(error))
        else:
            assert np.isfinite(encoded.features.vectors).all()
            if suffix == "csv.gz":  # Its checksum lets no change through.
                assert np.array_equal(encoded.features.vectors, intact)
    assert 0 < len(refusals) <= (1 - least_read) * count
    assert [message for message in refusals if path.name not in message] == []


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "gif", "bmp"])
def test_a_damaged_image_is_read_or_refused(tmp_path, suffix):
    path, image = tmp_path / f"image.{suffix}", Image.fromarray(draw_photos(1, 0, side=8)[0][0])
    (exif := image.getexif())[ExifTags.Base.Orientation] = 6
    image.save(path, exif=exif)
    intact, refusals = read_image(path, ImageFormat(8, "crop")), []
    assert intact.mean() == pytest.approx(np.mean(image), rel=0.1)
    for content in damaged(path.read_bytes(), 300):
        path.write_bytes(content)
        try:
            pixels = read_image(path, ImageFormat(8, "crop"))
        except polytome.InputError as error:
            refusals.append(str(error))
        else:
            assert pixels.shape == (8, 8, 3)
    assert 0 < len(refusals) < 0.99 * 300
    assert [message for message in refusals if path.name not in message] == []


@pytest.fixture(scope="module")
def small_model(fruit, tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "m"
    polytome.MLPClassifier((4,), folds=2, epochs=1, random_state=0).fit(*fruit).save(path)
    return path


@pytest.mark.parametrize("within", [12_000, None], ids=["header", "anywhere"])
def test_a_damaged_model_is_refused_unless_it_is_the_same_model(small_model, tmp_path, within):
    whole, path = small_model.read_bytes(), tmp_path / "m"
    for content in damaged(whole, 2400, within):
        path.write_bytes(content)
        try:
            polytome.load(path).save(path)
        except polytome.InputError as error:
            assert str(path) in str(error)
        else:
            assert path.read_bytes() == whole


def places(node):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def test_a_model_that_was_edited_and_signed_again_works_or_is_refused(small_model, cli, fruit):
    with safetensors.safe_open(small_model, "np") as file:
        description = file.metadata()["polytome"].partition("\n")[2]
    arrays, random = safetensors.numpy.load_file(small_model), np.random.default_rng(SEED)
    strays = [None, -1, 10**12, "x", [], {}, {"array": "0"}, {"array": "9"}, {"tuple": []}]
    opened = 0
    for _ in range(300):
        nodes = list(places(tree := json.loads(description)))
        parent, key = nodes[random.integers(len(nodes))]
        parent[key] = strays[random.integers(len(strays))]
        text = json.dumps(tree)
        header = json.dumps([FORMAT_VERSION, archive._digest(text, arrays)]) + "\n" + text
        safetensors.numpy.save_file(arrays, "m", {"polytome": header})
        try:
            probabilities = polytome.load("m").predict_proba(fruit[0][:1])
        except polytome.InputError:
            continue
        opened += 1
        assert probabilities.sum() == pytest.approx(1)
    assert 0 < opened < 300
