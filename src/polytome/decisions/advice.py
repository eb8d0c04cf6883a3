"""What could not be promised, why, and what would help."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from polytome.decisions import bounds
from polytome.decisions.acceptance import Acceptance, Scope, Trial
from polytome.decisions.policy import DEFAULT_ERROR, DEFAULT_MISS, Policy, percent
from polytome.errors import counted, listed, option

_LITTLE = 0.25
_LOOSER = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_LOOSER_MISSES = (0.1, 0.2, 0.3, 0.5, 1.0)
_MULTIPLES = np.geomspace(1.2, 10_000, 190)
_FIRM, _STEADYING = 0.01, 5


def _about(count: float) -> str:
    count = math.ceil(count)
    return f"{math.ceil(count / (step := 10 ** max(len(str(count)) - 2, 0))) * step:,}"


def _what(trial: Trial) -> str:
    return "labelled item" if trial.evidence.units is None else "unrelated labelled item"


def _more_labels(trial: Trial, scope: Scope, risk: float) -> str:
    """By the mistakes so far, among the surest items that would be worth accepting."""
    rows = trial.allowed & trial.within(scope)
    (mistakes, items), total = trial.counts(rows), trial.evidence.independent()
    if not len(items):
        return f"That takes at least {counted(bounds.items_needed(scope.limit), _what(trial))}."
    worthwhile = np.linspace(_LITTLE * (len(items) - 1), len(items) - 1, 16).astype(int)
    expected = np.cumsum(np.sort(1 - trial.evidence.confidence[rows]))[worthwhile]
    mistakes, items, goal = mistakes[worthwhile], items[worthwhile], f"{percent(scope.limit)} error"
    if bounds.p_value(mistakes[0] - 1, items[0], scope.limit) > 1 - _FIRM and mistakes[0] >= 1:
        return (
            f"More labels alone will not allow {goal} on many items: of the quarter that the model "
            f"is surest of, {percent(mistakes[0] / items[0])} are wrong. That takes a better "
            "model, or better inputs."
        )
    likely = mistakes
    if mistakes.any():
        # A few mistakes are a noisy guide, so the model's own probabilities steady them.
        expected = expected * items / (worthwhile + 1)
        likely = (expected + 1) * (mistakes + _STEADYING) / (expected + 1 + _STEADYING)
    wrong, accepted = (np.outer(_MULTIPLES, each) for each in (likely, items))
    level = risk / (1 + 2 * mistakes.any())
    if not (enough := (bounds.p_value(wrong, accepted, scope.limit) <= level).any(axis=1)).any():
        return f"Whether more labels would allow {goal} on many items cannot yet be told."
    more = _about((_MULTIPLES[enough.argmax()] - 1) * total)
    if not mistakes.any():
        return f"About {more} more {_what(trial)}s would allow {goal}, if none is a mistake."
    return f"Roughly {more} more {_what(trial)}s would allow {goal} on a quarter of items or more."


def _with_limit(policy: Policy, scope: Scope, limit: float) -> Policy:
    if scope.named is None:
        return dataclasses.replace(policy, max_error=limit)
    errors = dict(policy.class_errors) | {scope.named: limit}
    return dataclasses.replace(policy, class_errors=tuple(errors.items()))


def _share(trial: Trial, found: Acceptance, scope: Scope) -> float:
    rows = trial.within(scope)
    return trial.share(found.accepted & rows) / (trial.share(rows) or 1)


def _looser_error(trial: Trial, policy: Policy, scope: Scope, share: float, name: str) -> str:
    """The first limit that accepts plenty, or else the one that accepts most."""
    best = ""
    for limit in (each for each in _LOOSER if each > scope.limit):
        gained = _share(trial, trial.accept(_with_limit(policy, scope, limit)), scope)
        if gained > 1.2 * share + 0.02:
            setting = option("max_error", limit if scope.named is None else {name: limit})
            best, share = f" At {percent(limit)}, about {gained:.0%} would be ({setting}).", gained
        if share >= _LITTLE:
            break
    return best


def _guard_advice(trial: Trial, policy: Policy, found: Acceptance, names: Sequence[str]) -> str:
    """If a limit on misses is what stops most items."""
    if found.guards is None or trial.probabilities is None:
        return ""
    others = np.arange(len(names))[None] != trial.evidence.predictions[:, None]
    stops = ((trial.probabilities >= found.guards.levels[None]) & others).sum(axis=0)
    if not stops.any():
        return ""
    worst, share = np.flatnonzero(2 * stops >= stops.max()).tolist(), trial.share(found.accepted)
    present = policy.miss_limits(len(names))[worst].min()
    for limit in (each for each in _LOOSER_MISSES if each > present):
        if len(worst) == 1:
            misses = dict(policy.class_misses) | {worst[0]: limit}
            looser = dataclasses.replace(policy, class_misses=tuple(misses.items()))
        else:
            looser = dataclasses.replace(policy, max_miss=limit)
        if (gained := trial.share(trial.accept(looser).accepted)) >= max(_LITTLE, 2 * share):
            setting = option("max_miss", {names[worst[0]]: limit} if len(worst) == 1 else limit)
            return (
                f"Only {share:.0%} of items are accepted, because the others could be "
                f"{listed(names[c] for c in worst)}, of which at most {percent(present)} may be "
                f"missed. If {percent(limit)} may be, about {gained:.0%} would be ({setting}). "
                "More examples of those, or inputs that show them better, would also help."
            )
    return ""


def _rare_notes(trial: Trial, policy: Policy, found: Acceptance, names: Sequence[str]) -> list[str]:
    if (guards := found.guards) is None or not found.accepted.any():
        return []
    limits, notes = guards.limits, []
    if loosened := np.flatnonzero(limits != policy.miss_limits(len(names))).tolist():
        notes.append(
            f"The limit on misses is loosened to {percent(limits[loosened[0]])} for "
            f"{listed((names[c] for c in loosened), 10)}: with so few examples, "
            f"{percent(DEFAULT_MISS)} would send over a third of all items to a person. Label "
            f"more of them, or insist with {option('max_miss', DEFAULT_MISS)}."
        )
    if rare := np.flatnonzero(guards.promised != limits).tolist():
        limit = limits[rare].min()
        needed = 1.5 * bounds.items_needed(limit, bounds.RISK / 2 / (limits < 1).sum())
        notes.append(
            f"Too few labelled items to promise that at most {percent(limit)} are missed: "
            f"{listed((names[c] for c in rare), 10)}. More of these may be accepted as "
            f"another class. A promise takes about {_about(needed)} {_what(trial)}s of each."
        )
    return notes


def acceptance_notes(
    trial: Trial, policy: Policy, found: Acceptance, names: Sequence[str]
) -> list[str]:
    evidence, notes = trial.evidence, list[str]()
    if evidence.independent() < 0.9 * len(evidence) and not trial.share(found.accepted) >= 0.75:
        notes.append(
            f"The {len(evidence):,} labelled items count as {evidence.independent():,}, because "
            "repeats, near copies, neighbours in time and the items of a group count once."
        )
    little = trial.share(found.accepted) < _LITTLE
    if little and (blocked := _guard_advice(trial, policy, found, names)):
        return [*notes, blocked, *_rare_notes(trial, policy, found, names)]
    for scope in found.scopes:
        name = "" if scope.named is None else names[scope.named]
        what = "other item" if policy.class_errors else "item"
        what = what if scope.named is None else f"item that looks like {name!r}"
        if (share := _share(trial, found, scope)) < _LITTLE:
            some = what.replace("item", "items", 1).replace("looks", "look", 1)
            how_many = (
                f"Only {percent(round(share, 3))} of {some} are" if share else f"No {what} is"
            )
            # Otherwise "right 96% of the time" reads as if it contradicted this.
            is_rare = evidence.wrong.sum() < scope.limit * len(evidence)
            unproven = bool(is_rare and not share and scope.named is None)
            cause = " The model was seldom wrong, but on too few items to prove it." * unproven
            notes.append(
                f"{how_many} certain enough to accept at {percent(scope.limit)} error.{cause}"
                f"{_looser_error(trial, policy, scope, share, name)} "
                f"{_more_labels(trial, scope, found.risk)}"
            )
        elif scope.named is None and policy.max_error is None and scope.limit > DEFAULT_ERROR:
            size = trial.size(trial.allowed & trial.within(scope))
            more = (2 * bounds.items_needed(DEFAULT_ERROR) / size - 1) * evidence.independent()
            notes.append(
                f"With {counted(evidence.independent(), _what(trial))}, the error limit is "
                f"loosened to {percent(scope.limit)}. About {_about(more)} more would allow "
                f"{percent(DEFAULT_ERROR)}."
            )
    return notes + _rare_notes(trial, policy, found, names)
