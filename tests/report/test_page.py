import numpy as np
import pandas as pd
import pytest
from helpers import draw_photos

from polytome import MLPClassifier, report


def opened(browser, findings, path, width=1100):
    report.write_report(findings, path)
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("dialog", lambda dialog: events.append(dialog.message))
    page.on("request", lambda r: r.url.startswith(("data:", "file:")) or events.append(r.url))
    page.goto(path.as_uri())
    assert not events
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page


@pytest.mark.parametrize(("n_classes", "width"), [(3, 390), (100, 1100)])
def test_the_page_opens_with_the_answer_and_keeps_names_as_text(
    browser, n_classes, width, random, tmp_path
):
    names = ["<script>alert(1)</script>", r"$\bad{$", "柠檬", *(f"class {n}" for n in range(97))]
    y = np.arange(3000) % n_classes
    X = pd.DataFrame(3 * random.normal(size=(n_classes, 4))[y] + random.normal(size=(3000, 4)))
    X.columns, y = ["<img src=x onerror=alert(2)>", "$x^$", "c", "d"], np.array(names)[y]
    model = MLPClassifier(folds=2, random_state=0).fit(X[:2000], y[:2000])
    findings = report.evaluate(model, X[2000:], y[2000:])
    page = opened(browser, findings, tmp_path / "r.html", width)
    share = (model.decide(X[2000:]) == "accept").mean()
    assert page.inner_text("h1").startswith(f"Sorts {100 * share:.3g}% alone")
    assert set(page.locator("#classes td.name").all_inner_texts()) == set(names[:n_classes])
    assert page.locator("script").count() == 0
    assert page.locator("img").count() == 5


def test_a_mislabelled_photo_is_shown(browser, photo_model, tmp_path):
    images, labels = draw_photos(30, seed=4)
    labels[6] = "lime"
    page = opened(browser, report.evaluate(photo_model, images, labels), tmp_path / "r.html")
    assert page.locator(".photos img").count() == 2
    assert "labelled lime\nlooks lemon" in page.inner_text("figcaption")
