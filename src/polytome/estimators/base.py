"""The scikit-learn interface that every classifier shares."""

import abc
import dataclasses
import numbers
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from polytome.data.labels import classes_of, match_labels
from polytome.data.table import Table
from polytome.decisions.costs import prices_by_name
from polytome.decisions.policy import SETTINGS, Policy
from polytome.decisions.promise import Promise
from polytome.decisions.thresholds import DECISIONS, Answers, Scores
from polytome.errors import InputError, note, option
from polytome.estimators.columns import ColumnParameters
from polytome.explain import Explainer, Explanation
from polytome.gp.entropy import Uncertainty
from polytome.inputs.pretrained import backbone_name
from polytome.inputs.recognition import ColumnChoices, left_out_notes
from polytome.limits import SUGGESTIONS
from polytome.model.display import model_card
from polytome.model.file import write_model
from polytome.model.fitted import Model, Settings
from polytome.model.predictions import Predictions, joined_uncertainty
from polytome.model.prices import price_list
from polytome.model.scoring import Scoring, read_parts
from polytome.runtime.context import Cluster, FitContext, Progress, no_progress
from polytome.runtime.settings import whole_number
from polytome.training import pipeline
from polytome.training.certification import certify
from polytome.training.examples import Examples, Labelled
from polytome.training.recipes import Plan
from polytome.training.record import OutOfFold
from polytome.training.splits import Splitter
from polytome.training.streaming import Survey
from polytome.training.suggesting import suggest
from polytome.training.weights import normalised


class Outputs(NamedTuple):
    probabilities: np.ndarray
    novelty: np.ndarray
    decision: np.ndarray
    """0 is accept, 1 unsure and 2 unknown."""
    candidates: np.ndarray


class BaseClassifier(ColumnParameters, ClassifierMixin, BaseEstimator, abc.ABC):
    """Subclasses say how `X` becomes a table, and what is trained on it."""

    fitted_: Model
    out_of_fold_: OutOfFold

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    @abc.abstractmethod
    def table_of(self, X: Any) -> Table:
        """Training items, from whatever a program passed."""

    @abc.abstractmethod
    def _recipe(self, examples: Examples, n_classes: int, seed: int) -> tuple[ColumnChoices, Plan]:
        """How the columns are read, and which families are trained."""

    def _shared_parameters(self) -> dict[str, Any]:
        return {
            n: getattr(self, n) for n in ("folds", "cv", "class_weight", "random_state", *SETTINGS)
        }

    def _settings(self, seed: int) -> Settings:
        """The parameters, with the seed that was drawn, and without data or paths."""

        def saved(value: Any) -> Any:
            if isinstance(value, BaseClassifier):
                return value._settings(seed)
            return seed if isinstance(value, np.random.RandomState) else value

        parameters = {name: saved(value) for name, value in self.get_params(deep=False).items()}
        encoder = self.text_encoder and backbone_name(self.text_encoder)
        private = {"cv": None, "costs": None, "text_encoder": encoder}
        return Settings(type(self).__name__, parameters | private)

    def _request(self, survey: Survey) -> pipeline.Request:
        given, classes = self._shared_parameters(), classes_of(survey.sample.labels)
        asked = {name: given[name] for name in SETTINGS} | {"costs": price_list(given["costs"])}
        shares = np.bincount(match_labels(survey.sample.labels, classes), survey.sample.weights)
        policy = Policy().changed(classes.tolist(), shares, **asked)
        if isinstance(given["random_state"], numbers.Integral):
            seed = whole_number("random_state", given["random_state"], 0, 2**32 - 1)
        else:
            seed = int(check_random_state(given["random_state"]).randint(2**31))
        examples = survey.sample.where(normalised(survey.sample.weights) > 0)
        columns, plan = self._recipe(examples, len(classes), seed)
        if given["folds"] is not None:
            if given["cv"] is not None:
                raise InputError("Give either folds or cv, as each decides the split.")
            folds = whole_number("folds", given["folds"], 1, 50)
            plan = dataclasses.replace(plan, folds=folds, large=False)
        splitter = None if given["cv"] is None else Splitter(given["cv"], survey.batches.n_items)
        rest = (given["class_weight"], policy, seed, self._settings(seed))
        return pipeline.Request(classes, columns, plan, splitter, *rest)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        chosen: Any = None,
        progress: Progress | None = None,
        time_limit: float | None = None,
        checkpoints: str | Path | None = None,
        cluster: Cluster | None = None,
    ) -> Self:
        """Train on folds. Rows that share a value of `groups` stay in one fold.

        `y`, `sample_weight` and `groups` may each name a column of `X`. `time_limit` is in seconds.
        A fit that was stopped resumes from the `checkpoints` folder. `chosen` is True for the items
        that a model chose, as `suggest` does: they train, but set no threshold and no estimate.
        """
        context = FitContext.checked(progress, time_limit, checkpoints, cluster)
        labelled = Labelled([(X, y, sample_weight, groups, chosen)], self.table_of)
        return self.fit_survey(Survey.in_memory(labelled), context)

    def fit_survey(self, survey: Survey, context: FitContext) -> Self:
        """The second half of a fit, for a caller that needs the rows that were read."""
        survey.batches.note(*survey.sample.table.notes)
        self.fitted_, self.out_of_fold_ = pipeline.fit(survey, self._request(survey), context)
        self.__dict__.pop("certification_", None)
        note(*left_out_notes(self.fitted_.schema.left_out), *self.fitted_.notes)
        kinds = {each.kind for each in self.fitted_.schema.columns}
        if self.text_encoder is not None and "text" not in kinds:
            note(f"No column is text, so the encoder is unused. Name one with {option('text')}.")
        return self

    @property
    def _model(self) -> Model:
        if not hasattr(self, "fitted_"):
            check_is_fitted(self)
        return self.fitted_

    @property
    def classes_(self) -> np.ndarray:
        return self._model.classes

    def _predictions(self, X: Any, **how: Any) -> Iterator[Predictions]:
        scoring = Scoring(self._model, **how)
        for predictions in scoring([self._model.schema.table(X)]):
            if problems := predictions.remarks.unreadable:
                raise InputError(next(iter(problems.values())))
            yield predictions
        note(*scoring.remarks.notes)

    def _scores(self, X: Any, remember: bool = False) -> Scores:
        parts = [each.scores for each in self._predictions(X, remember=remember)]
        return parts[0] if len(parts) == 1 else Scores.joined(parts)

    def _answers(self, X: Any, promise: Promise | None = None) -> Answers:
        return (promise or self._model.promise).thresholds.decide(self._scores(X))

    def outputs(self, X: Any) -> Outputs:
        """Probabilities, novelty, decisions and candidates, from one pass over `X`."""
        answers = self._answers(X)
        return Outputs(*(getattr(answers, name) for name in Outputs._fields))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes_`."""
        return self._model.promise.thresholds.probabilities(self._scores(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class or, with costs, the cheapest."""
        return self.classes_[self._answers(X).prediction]

    def predict_frame(
        self, X: Any, keep: Sequence[str] | str = (), *, uncertainty: bool = False, **policy: Any
    ) -> Any:
        """The table that `polytome predict` writes: in pandas if `X` is, and otherwise in Polars.

        `keep` names columns to carry along, `uncertainty` adds its two, and other keywords override
        the policy.
        """
        promise, keep = self._model.promise_for(**policy), [keep] if isinstance(keep, str) else keep
        scoring, frames = Scoring(self._model, promise, uncertainty=uncertainty), []
        for predictions in scoring([self._model.schema.table(X)]):
            note(*predictions.remarks.unreadable.values())
            frames.append(predictions.frame(keep, as_text=False))
        note(*scoring.remarks.notes, *promise.error_notes, *promise.coverage_notes)
        frame = pl.concat(frames)
        return frame.to_pandas().set_axis(X.index) if hasattr(X, "iloc") else frame

    def predict_set(
        self, X: Any, coverage: float | None = None, *, per_class: bool | None = None
    ) -> np.ndarray:
        """Which classes stay possible: sets that hold the true one at the asked rate."""
        promise = self._model.promise_for(coverage=coverage, per_class_coverage=per_class)
        note(*promise.coverage_notes)
        return promise.thresholds.sets(self.predict_proba(X))

    def decide(self, X: Any, max_error: Any = None, **policy: Any) -> np.ndarray:
        """'accept', 'unsure' or 'unknown'. Keywords override the policy."""
        promise = self._model.promise_for(max_error=max_error, **policy)
        note(*promise.error_notes)
        return np.array(DECISIONS)[self._answers(X, promise).decision]

    def novelty(self, X: Any) -> np.ndarray:
        """The distance to the training items, where 1 is an ordinary item's."""
        return self._scores(X).novelty

    def uncertainty(self, X: Any) -> Uncertainty:
        """The entropy of `predict_proba` in nats, as (aleatoric, epistemic).

        The first is high where classes overlap, and the second where there is too little data.
        """
        return joined_uncertainty(self._predictions(X, uncertainty=True))

    def embed(self, X: Any) -> np.ndarray:
        """The vectors that the members read, as (items, features)."""
        model = self._model
        parts = map(model.runner.embedded, read_parts(model, model.schema.table(X)))
        return np.concatenate(list(parts), dtype=np.float32)

    def suggest(self, X: Any, n: int) -> np.ndarray:
        """The positions of the `n` unlabelled items that are most worth labelling, best first.

        They are no fair sample, so mark them as `chosen` in the next `fit`.
        """
        count = whole_number("n", n, 0, SUGGESTIONS)
        return suggest(self._model, self._model.schema.table(X), count)

    def explain(
        self,
        X: Any,
        X_train: Any = None,
        y_train: Any = None,
        *,
        toward: Any = None,
        background: Any = None,
        progress: Progress | None = None,
    ) -> Explanation:
        """What each column, word and part of a photo added to each item's predicted class.

        With the training data, it also finds the most similar items. `toward` names another class,
        or one for each item. `background` replaces the ordinary rows that items are compared with.
        """
        model, training = self._model, None
        if X_train is not None:
            if y_train is None and (y_train := model.target) is None:
                raise InputError("Give y_train too: the labels, or the name of their column.")
            training = [(X_train, y_train)]
        rows = None if background is None else model.schema.table(background)
        return Explainer(model, training, rows, progress or no_progress)(
            model.schema.table(X), toward
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. Labels may take any form that `fit` accepts."""
        data = Labelled([(X, y, sample_weight)], self._model.schema.table, self.classes_).whole()
        answers = self._model.promise.thresholds.decide(self._scores(data.table, remember=True))
        right = answers.prediction == match_labels(data.labels, self.classes_)
        return float(np.average(right, weights=normalised(data.weights)))

    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        progress: Progress | None = None,
        **policy: Any,
    ) -> Self:
        """Certify the policy on fresh labelled items, without retraining.

        Items that share a value of `groups` count once. Keywords change the policy, and
        `certification_` then says what happened.
        """
        batches = [(X, y, sample_weight, groups)]
        self.fitted_, self.certification_ = certify(self._model, batches, progress, **policy)
        return self

    def save(self, path: str | Path) -> None:
        """Write one file, atomically. `polytome.load` reads it."""
        settings, costs = self._settings(self._model.training.seed), self._model.policy.costs
        if costs is not None:
            settings.parameters["costs"] = prices_by_name(costs, self.classes_.tolist())
        write_model(dataclasses.replace(self._model, settings=settings), path)

    def _repr_html_(self) -> str:
        return model_card(self.fitted_) if hasattr(self, "fitted_") else super()._repr_html_()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if hasattr(self, "fitted_"):
            return {"text/plain": repr(self), "text/html": self._repr_html_()}
        return super()._repr_mimebundle_()
