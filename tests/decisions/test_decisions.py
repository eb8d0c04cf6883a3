import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics as sk

from polytome.decisions import bounds, metrics
from polytome.decisions import tally as tallies
from polytome.decisions.breaches import broken_promises
from polytome.decisions.calibration import fit_blend
from polytome.decisions.evidence import Evidence
from polytome.decisions.policy import Policy
from polytome.decisions.promise import make_promise
from polytome.decisions.thresholds import Scores


def calibrated(random, n, n_classes=4, sharpness=3.0):
    logits = sharpness * random.normal(size=(n, n_classes))
    return special.softmax(logits, axis=1), (logits + random.gumbel(size=logits.shape)).argmax(
        axis=1
    )


def evidence(random, n, **settings):
    probabilities, labels = calibrated(random, n, **settings)
    return Evidence.of(Scores.complete(probabilities, random.random(n)), labels)


def plain(probabilities):
    return Scores.complete(probabilities, np.zeros(len(probabilities)))


# Each is the chance of error at confidence c, and the risk above a threshold t, for uniform c.
RISKS = {
    "rising": (lambda c: 0.3 * (1 - c), lambda t: 0.15 * (1 - t)),
    "flat, just past the limit": (lambda c: 0.0505 + 0 * c, lambda t: 0.0505),
    "worst when surest": (lambda c: 0.02 + 0.06 * c, lambda t: 0.05 + 0.03 * t),
}


@pytest.mark.parametrize("n", [60, 400, 5000])
@pytest.mark.parametrize("shape", RISKS)
def test_the_bound_fails_no_more_often_than_its_confidence_allows(shape, n, random):
    chance, risk = RISKS[shape]
    failures = 0
    for confidence in random.random((1000, n)):
        threshold = bounds.accept_threshold(confidence, random.random(n) < chance(confidence), 0.05)
        failures += threshold != bounds.NEVER and risk(threshold) > 0.05
    assert failures <= stats.binom.ppf(0.99, 1000, 0.1)


def test_the_bound_is_not_idle(random):
    confidence = random.random(20_000)
    wrong = random.random(20_000) < 0.3 * (1 - confidence)
    assert 2 / 3 < bounds.accept_threshold(confidence, wrong, 0.05) < 0.72


@pytest.mark.parametrize(("error", "needed"), [(0.05, 45), (0.02, 114)])
def test_the_fewest_flawless_items_that_bound_an_error(error, needed):
    for n, expected in ((needed, 0.5), (needed - 1, bounds.NEVER)):
        assert bounds.accept_threshold(np.linspace(0.5, 1, n), np.zeros(n, bool), error) == expected


def test_equal_confidences_are_accepted_together():
    wrong = np.arange(200) >= 150
    assert bounds.accept_threshold(np.ones(200), wrong, 0.05) == bounds.NEVER


@pytest.mark.parametrize(
    ("n", "error", "words"), [(200, 0.05, ""), (40, 0.1, "loosened"), (15, 0.1, "About 8 more")]
)
def test_small_data_loosens_the_default_and_says_so(n, error, words):
    flawless = Evidence.of(plain(np.tile([0.9, 0.1], (n, 1))), np.zeros(n, int))
    promise = make_promise(flawless, Policy(), "ab")
    assert promise.max_error == error
    assert words in " ".join(promise.error_notes)
    assert (promise.thresholds.accept > 1).all() == (n == 15)
    assert make_promise(flawless, Policy(max_error=0.05), "ab").max_error == 0.05


def test_a_named_class_gets_its_own_bound(random):
    policy = Policy().changed("abcd", None, max_error={"b": 0.02, None: 0.15}, max_miss=1)
    thresholds = make_promise(evidence(random, 40_000), policy, "abcd").thresholds
    new = evidence(random, 100_000)
    accepted = thresholds.decide(new.scores).decision == 0
    assert 0.01 < new.wrong[accepted & (new.predictions == 1)].mean() < 0.022
    assert 0.13 < new.wrong[accepted & (new.predictions != 1)].mean() < 0.152


@pytest.mark.parametrize("per_class", [False, True])
def test_sets_cover_at_the_asked_rate_and_are_never_empty(per_class, random):
    policy, (probabilities, labels) = (
        Policy(coverage=0.95, per_class_coverage=per_class),
        calibrated(random, 5000),
    )
    promises = [make_promise(evidence(random, 400), policy, "abcd") for _ in range(100)]
    sets = np.array([promise.thresholds.sets(probabilities) for promise in promises])
    assert sets.any(axis=2).all()
    assert sets[:, np.arange(5000), labels].mean() == pytest.approx(0.955, abs=0.012)
    assert promises[0].thresholds.sets(np.array([[1.0, 0, 0, 0]])).sum() == 1


def test_too_few_items_for_a_coverage_give_full_sets_and_say_how_many(random):
    promise = make_promise(evidence(random, 50), Policy(coverage=0.99), "abcd")
    assert promise.thresholds.sets(calibrated(random, 9)[0]).all()
    assert "take 99" in promise.coverage_notes[0]


def test_the_unknown_rate_is_the_share_of_ordinary_items_lost(random):
    promise = make_promise(evidence(random, 20_000), Policy(unknown_rate=0.03), "abcd")
    assert promise.thresholds.novelty == pytest.approx(0.97, abs=0.005)


def test_the_blend_finds_the_temperature_and_drops_noise(random):
    probabilities, labels = calibrated(random, 20_000)
    logits = np.stack([2 * np.log(probabilities), random.normal(size=probabilities.shape)])
    assert_allclose(fit_blend(logits, labels, np.ones(20_000)).weights, [0.5, 0], atol=0.03)


def test_scores_over_a_stream_agree_with_scikit_learn(random, monkeypatch):
    monkeypatch.setattr(tallies, "SAMPLED_ITEMS", 1000)
    p, y = calibrated(random, 3000)
    promise = make_promise(evidence(random, 500), Policy(), "abcd")
    tally = tallies.Tally(4)
    for rows in np.array_split(np.arange(3000), 7):
        tally.add(promise.thresholds.decide(plain(p[rows])), y[rows], rows)
    assert len(tally.sample.labels) == 1000
    m, said = metrics.measure(tally, "abcd"), p.argmax(axis=1)
    ours = m.accuracy, m.balanced_accuracy, m.macro_f1, m.log_loss, m.brier
    theirs = [sk.accuracy_score(y, said), sk.balanced_accuracy_score(y, said)]
    theirs += [sk.f1_score(y, said, average="macro"), sk.log_loss(y, p), sk.brier_score_loss(y, p)]
    assert_allclose(ours, theirs)
    assert (m.confusion == sk.confusion_matrix(y, said)).all()
    assert_allclose(
        m.intervals["accuracy"], stats.binomtest((said == y).sum(), 3000).proportion_ci()
    )
    half_width = 1.96 * stats.sem(-np.log(p[np.arange(3000), y]))
    assert np.ptp(m.intervals["log_loss"]) / 2 == pytest.approx(half_width, rel=0.25)
    assert m.ece < 0.03


def test_calibration_error_is_the_gap_between_confidence_and_accuracy(random):
    p, y = np.tile([0.9, 0.1], (100, 1)), (np.arange(100) >= 60).astype(int)
    promise = make_promise(flawless := Evidence.of(plain(p), 0 * y), Policy(), "ab")
    tally = tallies.Tally(2)
    tally.add(promise.thresholds.decide(plain(p)), y, np.arange(100))
    assert metrics.measure(tally, "ab").ece == pytest.approx(0.3)
    assert (
        "broken: 40% of accepted items are wrong"
        in broken_promises(tally, promise, flawless, "ab")[0]
    )
