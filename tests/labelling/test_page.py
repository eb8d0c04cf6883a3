"""From an empty start to a saved model, in a real browser."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import draw_photos, save_photos
from playwright.sync_api import expect

import polytome

LAPTOP, TABLET = {"width": 1366, "height": 768}, {"width": 768, "height": 1024}
NAMES = {"lemon": "lemon", "lime": "<i>lime</i>", "orange": "orange"}


@contextlib.contextmanager
def running(folder, port=0):
    command = [sys.executable, "-m", "polytome", "label", "pile", "-o", "labels.csv"]
    with subprocess.Popen(
        [*command, "--port", str(port)], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.kill()


@pytest.mark.xdist_group("labelling")
def test_a_pile_becomes_a_model_through_reloads_tabs_and_a_kill(browser, tmp_path):
    images, truth = draw_photos(240, 0)
    files = save_photos(tmp_path, images, ["pile"] * 240)
    before, errors = [path.read_bytes() for path in files], []
    expect.set_options(timeout=180_000)

    def labels():
        return pd.read_csv(tmp_path / "labels.csv", keep_default_na=False)

    def true_names(within):
        titles = within.locator("img").evaluate_all("all => all.map(each => each.title)")
        return [NAMES[truth[int(Path(title).stem)]] for title in titles]

    def tab(address, size):
        page = browser.new_page(viewport=size)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(address)
        return page

    def wait_for(page, count):
        expect(page.locator("#counts")).to_contain_text(re.compile(f"^{count} labels"))

    with running(tmp_path) as address:
        page, count = tab(address, LAPTOP), 0
        expect(groups := page.locator(".group")).to_have_count(8)
        for left in range(8, 0, -1):
            expect(groups).to_have_count(left)
            names = true_names(groups.first)
            for place in (n for n, name in enumerate(names) if name != names[0]):
                groups.first.locator(".card").nth(place).click()
            groups.first.locator("input").fill(names[0])
            page.keyboard.press("Enter")
            wait_for(page, count := count + names.count(names[0]))
        expect(page.locator(".answer small")).to_have_count(20)
        assert page.locator("#classes i").count() == 0

        # A correction outlasts a reload, and a second tab's guesses do not overwrite it.
        other, guesses = tab(address, TABLET), page.locator(".answer bdi")
        expect(other.locator(".answer small")).to_have_count(20)
        assert other.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
        expect(other.locator("#confirm")).to_be_in_viewport()
        page.keyboard.press("n")
        page.keyboard.type("rotten\n")
        expect(guesses.first).to_have_text("rotten")
        page.keyboard.press("s")
        page.keyboard.press("x")
        page.reload()
        expect(guesses.nth(2)).to_have_text("not one of these")
        page.keyboard.press("Enter")
        wait_for(page, count + 18)
        other.locator("#confirm").click()
        expect(other.locator("#counts")).not_to_contain_text(re.compile(f"^{count} labels"))
        assert {"changed", "confirmed", "named"} <= set(labels()["polytome_answer"])
        assert (labels()["label"] == "rotten").sum() == 1
        other.close()

        page.keyboard.press("z")
        expect(guesses.first).to_have_text("rotten")
        assert "rotten" not in set(labels()["label"])
        page.reload()
        page.get_by_text("Random only").first.click()
        expect(page.locator("#hint")).to_contain_text("by chance")
        count = (labels()["label"] != "").sum()

    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("not saved")
    with running(tmp_path, address.rsplit(":", 1)[1]):
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#classes button")).to_have_count(3)
        for _ in range(4):
            classes = page.locator("#classes bdi").all_inner_texts()
            for name in true_names(page.locator("#grid")):
                page.keyboard.press(str(classes.index(name) + 1))
            page.keyboard.press("Enter")
            wait_for(page, count := count + 20)
        page.locator("#rename").click()
        page.locator("#old-name").select_option(NAMES["lime"])
        page.locator("#new-name").fill("lime")
        page.keyboard.press("Enter")
        expect(page.locator("#classes")).not_to_contain_text("<i>")
        page.locator("#save").click()
        expect(page.locator("#saved")).to_contain_text("Saved labels.polytome")
        fair = (labels()["polytome_picked"] == "random").sum()
        expect(page.locator("#figures")).to_contain_text(f"From {fair} labels")

    model, (fresh, answers) = polytome.load(tmp_path / "labels.polytome"), draw_photos(90, 9)
    assert model.score(fresh, answers) > 0.97
    assert (model.decide(fresh) == "accept").mean() > 0.5
    assert [path.read_bytes() for path in files] == before
    assert not errors
