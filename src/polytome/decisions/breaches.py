"""Whether some labelled items bear a promise out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

from polytome.decisions.evidence import Evidence
from polytome.decisions.policy import percent
from polytome.decisions.promise import Promise
from polytome.decisions.tally import Tally

_FALSE_ALARMS = 0.01
"""For all the checks together."""


class _Check(NamedTuple):
    what: str
    failures: float
    total: float
    limit: float
    set_on: int | None = None
    """For a rate that holds only on average: how many items its threshold was set on."""

    def p_value(self, redundancy: float) -> float:
        count, total = self.failures / redundancy, self.total / redundancy
        rates: np.ndarray | float = self.limit
        if self.set_on is not None and self.limit:
            a, b = ((self.set_on + 1) * share for share in (self.limit, 1 - self.limit))
            rates = np.random.default_rng(0).beta(max(a, 1), b, 20_000)
        return float(np.mean(betainc(count, total - count + 1, rates)))


def _checks(tally: Tally, promise: Promise, evidence: Evidence, names: list[str]) -> list[_Check]:
    policy, true = promise.policy, tally.totals.classes[0, :-1]
    weights, named = tally.class_weights(policy.class_mix), dict(policy.class_errors)
    taken, right = weights @ tally.accepted, weights[:-1] * tally.accepted.diagonal()
    wrong, total = np.delete([taken - right, taken], list(named), axis=1).sum(axis=1)
    checks = [_Check("accepted items are wrong", wrong, total, promise.max_error)]
    for c, limit in named.items():
        what = f"items accepted as {names[c]} are wrong"
        checks.append(_Check(what, taken[c] - right[c], taken[c], limit))
    missed = tally.accepted[:-1].sum(axis=1) - tally.accepted.diagonal()
    for c, limit in enumerate(() if promise.misses is None else promise.misses):
        what = f"the items of {names[c]} are accepted as another class"
        checks.append(_Check(what, float(missed[c]), true[c], limit))
    sets = [("", np.arange(len(names)))]
    if policy.per_class_coverage:
        sets = [(f" for {name}", np.array([c])) for c, name in enumerate(names)]
    for whose, own in sets:
        counts = (true - tally.covered)[own] @ weights[own], true[own] @ weights[own]
        n = evidence.independent(np.isin(evidence.labels, own))
        checks.append(_Check(f"sets{whose} miss the true class", *counts, 1 - policy.coverage, n))
    counts, n = (
        (tally.unknown @ weights[:-1], true @ weights[:-1]),
        evidence.n_groups or len(evidence),
    )
    checks.append(_Check("ordinary items are unknown", *counts, policy.unknown_rate, n))
    return [check for check in checks if check.limit < 1]


def broken_promises(
    tally: Tally, promise: Promise, evidence: Evidence, classes: Sequence[Any]
) -> list[str]:
    """A sentence for each promise that these items miss, saying whether chance could explain it."""
    checks, sentences = _checks(tally, promise, evidence, [repr(str(c)) for c in classes]), []
    redundancy = tally.redundancy
    weighted = "" if promise.policy.class_mix is None else ", in the stated mix"
    for check in (each for each in checks if each.failures > each.limit * each.total + 1e-9):
        clear = check.p_value(redundancy) < _FALSE_ALARMS / len(checks)
        # A sample misses an average half of the time, which is no news.
        if clear or check.set_on is None:
            sentences.append(
                f"{'Promise broken' if clear else 'Over the limit, but within chance'}: "
                f"{percent(check.failures / check.total)} of {check.what} "
                f"({check.failures:,.0f} of {check.total:,.0f}{weighted}), against a limit of "
                f"{percent(check.limit)}."
            )
    return sentences
