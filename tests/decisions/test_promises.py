"""The stated rates hold on made-up lines whose truth is known."""

import dataclasses
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks import simulation
from benchmarks.simulation import DEFECTS, EVEN, Line
from polytome import InputError
from polytome.decisions import bounds
from polytome.decisions.costs import cost_matrix
from polytome.decisions.evidence import Evidence
from polytome.decisions.mix import learned_mix, stated_mix
from polytome.decisions.policy import Policy
from polytome.decisions.promise import make_promise
from polytome.decisions.suspects import disputed
from polytome.decisions.tally import Tally
from polytome.decisions.thresholds import ACCEPT, UNSURE, Scores, reasons

RUNS = 100


def promised(line, n, random, **policy):
    scores, y, groups = line.scored(n, random)
    classes = [str(c) for c in range(len(line.mix))]
    evidence = Evidence.of(scores, y, False, groups, np.array(line.mix))
    return make_promise(evidence, Policy().changed(classes, evidence.mix, **policy), classes)


def answered(promise, line, random):
    scores, y, _ = line.scored(50_000, random)
    answers = promise.thresholds.decide(scores)
    return answers, answers.decision == ACCEPT, y


@pytest.mark.parametrize("name", simulation.CASES)
def test_all_the_limits_hold_together(name):
    rates = simulation.promise_rates(simulation.CASES[name], RUNS, 60_000)
    assert rates["failed"] <= stats.binom.ppf(0.95, RUNS, 0.1) / RUNS
    assert rates["accepted"] == 0 if name == "16 groups of 25" else rates["accepted"] > 0.5
    assert rates["covered"] > 0.895
    assert rates["unknown"] < 0.012
    assert rates["false alarm"] <= 0.02


@pytest.mark.parametrize("name", simulation.INTERVAL_CASES)
def test_the_intervals_cover_the_truth(name):
    covered = simulation.interval_coverage(simulation.INTERVAL_CASES[name], RUNS, 200_000)
    assert covered.min() >= stats.binom.ppf(0.005, RUNS, 0.95) / RUNS


def test_a_unit_counts_once_by_its_mean():
    wrong, units = np.array([0, 1, 0, 0, 1.0]), np.array([7, 7, 3, 7, 5])
    mistakes, items = bounds.running_counts(wrong, units, np.ones(5))
    assert_allclose(items, [1, 1, 2, 2, 3])
    # In the third and fourth places, the rate by item is the higher one.
    assert_allclose(mistakes, [0, 1 / 2, 2 / 3, 2 / 4, 1 / 3 + 1])


def test_no_item_is_accepted_at_over_five_times_the_error_limit(random):
    line = Line(EVEN, 4.5)
    answers, taken, _ = answered(promised(line, 20_000, random, max_error=0.04), line, random)
    assert 0.8 - 1e-6 <= answers.confidence[taken].min() < 0.82


@pytest.mark.parametrize("distance", [0, 1, 2.5])
def test_classes_too_rare_for_a_promise_are_named_and_leave_the_sorter_on(distance, random):
    line, shares = Line((0.985, 0.005, 0.005, 0.005), distance), []
    for _ in range(20):
        promise = promised(line, 1500, random)
        answers, taken, y = answered(promise, line, random)
        shares.append([taken.mean(), (taken & (answers.prediction != y))[y > 0].mean()])
    assert "to promise that at most 10% are missed: '1', '2', '3'" in promise.notes[0]
    assert np.min(shares, axis=0)[0] > 0.6
    assert np.mean(shares, axis=0)[1] < {0: 1, 1: 0.65, 2.5: 0.25}[distance]


def test_one_mislabelled_item_of_a_small_class_does_not_switch_the_sorter_off(random):
    scores, y, _ = (line := Line((0.98, 0.02), 6)).scored(1500, random)
    y[scores.probabilities[:, 1].argmin()] = 1
    assert (
        answered(make_promise(Evidence.of(scores, y), Policy(), "ab"), line, random)[1].mean() > 0.9
    )


def test_a_class_can_have_its_own_limit_on_misses(random):
    line = Line(DEFECTS, 3)
    promise = promised(line, 50_000, random, max_miss={"1": 0.03, None: 0.3})
    answers, taken, y = answered(promise, line, random)
    first, second = ((taken & (answers.prediction != y))[y == c].mean() for c in (1, 2))
    assert 0.01 < first < 0.04
    assert 0.15 < second < 0.32


def test_an_unsure_item_names_its_rival_and_lists_it(random):
    promise = promised(Line(DEFECTS, 2.5), 5000, random)
    items = np.array([[0.9999, 5e-5, 5e-5], [0.9, 0.0001, 0.0999]])
    answers = promise.thresholds.decide(Scores.complete(items, np.zeros(2)))
    assert answers.decision.tolist() == [ACCEPT, UNSURE]
    assert reasons(["good", "crack", "dent"], [])[answers.reason[1]] == "could be dent"
    assert answers.candidates.tolist() == [[True, False, False], [True, False, True]]


def test_the_suggested_limit_accepts_what_it_says(random):
    line = Line(EVEN, 1.2)
    (note,) = promised(line, 5000, random).error_notes
    share, limit = map(float, re.search(r"about (\d+)% would be \(`max_error=(.*)`", note).groups())
    assert "More labels alone will not" in note
    taken = answered(promised(line, 5000, random, max_error=limit), line, random)[1]
    assert taken.mean() == pytest.approx(share / 100, abs=0.08)


def test_a_class_that_stops_most_items_is_named_with_a_way_forward(random):
    (note,) = promised(Line((0.98, 0.02), 0.3), 20_000, random).error_notes
    assert re.search(r"could be '1'.*`max_miss=\{'1': 0.[23]\}`", note)


def test_costs_keep_within_a_limit_only_if_it_is_stated(random):
    line, costs = Line(EVEN, 2), {"*": {"*": 1}, "look": 0.45}
    for limit, low, high in ((None, 0.15, 0.25), (0.05, 0.02, 0.055)):
        promise = promised(line, 10_000, random, costs=costs, max_error=limit)
        answers, taken, y = answered(promise, line, random)
        assert low < (answers.prediction != y)[taken].mean() < high


def test_prices_are_read_by_name():
    prices = {"*": {"*": 1}, "b": {"a": 9, "look": 3}, "look": 0.5}
    assert cost_matrix(prices, "abc").tolist() == [[0, 1, 1, 0.5], [9, 0, 1, 3], [1, 1, 0, 0.5]]
    assert cost_matrix({"*": {"*": 2}, "_look": 1}, ["look", "x"]).tolist() == [
        [0, 2, 1],
        [2, 0, 1],
    ]
    with pytest.raises(InputError, match="no price for taking 'b' for 'a'"):
        cost_matrix({"a": {"b": 1}}, "ab")


def test_a_mix_is_completed_and_is_learned_only_as_far_as_the_counts_show():
    assert_allclose(stated_mix({"a": 0.9}, "abc", np.array([1, 3, 1])), [0.9, 0.075, 0.025])
    with pytest.raises(InputError, match="come to 130%"):
        stated_mix({"a": 0.9, "b": 0.4}, "ab", np.ones(2))
    assert_allclose(learned_mix(np.array([36, 31, 33]), np.array(EVEN)), EVEN, atol=1e-3)
    assert_allclose(
        learned_mix(np.array([450, 35, 15]), np.array(EVEN)), [0.9, 0.07, 0.03], atol=0.01
    )


@pytest.mark.parametrize(
    ("line", "n_flipped", "most_others"),
    [
        (Line(EVEN, 1), 0, 5),
        (Line((0.98, 0.02), 1.5), 0, 5),
        (Line(EVEN, 2.5), 0, 30),
        (Line(DEFECTS, 3), 0, 3),
        (Line(EVEN, 4), 100, 25),
    ],
)
def test_suspects_are_slips_and_not_the_overlap_of_classes(line, n_flipped, most_others, random):
    scores, y, units = line.scored(3000, random)
    y[:n_flipped] = (y[:n_flipped] + 1) % 3
    tally = Tally(len(line.mix))
    outcomes = tally.add(promised(line, 100, random).thresholds.decide(scores), y, units)
    wrong = np.flatnonzero(outcomes.labels != outcomes.predictions)
    listed = wrong[disputed(outcomes.take(wrong), tally)]
    assert (listed >= n_flipped).sum() <= most_others
    assert (listed < n_flipped).sum() >= 0.8 * n_flipped


def test_only_the_default_limit_on_misses_is_loosened_for_a_small_class():
    usual, stated = (
        promised(Line(DEFECTS, 2.3), 3000, np.random.default_rng(7), max_miss=m)
        for m in (None, 0.1)
    )
    assert 0.1 < usual.misses.max() <= 0.15
    assert "loosened" in usual.notes[0]
    assert (stated.misses == 0.1).all()


@pytest.mark.parametrize(
    ("n_groups", "rate", "stopped"), [(30, 0.01, 1), (30, 0, 0), (600, 0.01, 0)]
)
def test_an_unusual_item_is_not_accepted_on_a_few_groups(n_groups, rate, stopped, random):
    def scores(novelty):
        return Scores.complete(np.tile([0.999, 0.001], (len(novelty), 1)), np.array(novelty))

    novelty, labels = 1 + random.exponential(0.2, 600), np.zeros(600, int)
    evidence = Evidence.of(scores(novelty), labels, mix=np.array([0.99, 0.01]))
    policy = Policy().changed("ab", evidence.mix, unknown_rate=rate, max_miss=1)
    promise = make_promise(dataclasses.replace(evidence, n_groups=n_groups), policy, "ab")
    answers = promise.thresholds.decide(scores(np.quantile(novelty, [0.93, 0.97])))
    assert answers.decision.tolist() == [ACCEPT, UNSURE if stopped else ACCEPT]
    assert ("unlike most" in reasons("ab", [])[answers.reason[1]]) == stopped
