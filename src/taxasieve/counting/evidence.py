"""Estimates one piece's counts from the best evidence that it has: checks, or the model alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from taxasieve.core.errors import listing, log
from taxasieve.core.files import digest
from taxasieve.counting.audits.checks import RandomChecks, own_sample
from taxasieve.counting.audits.recalibration import Cases, Recalibration, context_of
from taxasieve.counting.estimators.label_shift import UNDECIDED, correct_counts, remainder
from taxasieve.counting.estimators.methods import CORRECTED, Experience, Sample
from taxasieve.counting.estimators.spread import count_limits
from taxasieve.counting.pieces import Piece
from taxasieve.counting.taxa import Taxa
from taxasieve.prediction.drift import novel_among
from taxasieve.store.results import ResultsFolder
from taxasieve.store.validation import Validation

AUDIT, RECALIBRATED, REVIEWED, UNCORRECTED = "audit", "recalibrated", "reviewed", "uncorrected"
AT_LEAST = "at least"
# With this share of novel images, validation says nothing about a sample's errors.
_FOREIGN_SHARE, _FEWEST_FOREIGN = 0.8, 20
_NO_VALIDATION = "no interval: the model was never validated on this taxon, so audit it"
_FOREIGN = "no interval: nearly all images are unlike the training images, so audit them"


@dataclass(frozen=True)
class Estimates:
    """For each row of the taxa: (3, rows) estimate, low and high; the method; and a remark.

    A limit that nothing supports is NaN. `vouched` is false where the model was never validated on
    the taxon, and no expert has counted it.
    """

    limits: np.ndarray
    methods: np.ndarray
    vouched: np.ndarray
    remarks: np.ndarray


class Estimator:
    def __init__(self, results: ResultsFolder, taxa: Taxa, method: str | None) -> None:
        """A `method` is applied as it is. Without one, the model's own is, behind the guard."""
        self._results, self._taxa, self._method = results, taxa, method
        self._experience = cache(self._learn)
        self._checks: RandomChecks | None = None
        self._recalibration: Recalibration | None = None
        # The positions in `taxa.labels` of the labels that the recalibration knows.
        self._known = np.arange(taxa.classes)

    def _learn(self, per_specimen: bool) -> Experience | None:
        manifest, rows = self._results.manifest, self._results.validation()
        detector = manifest.kind == "detector"
        if (known := Validation.of(rows, manifest.classes, detector, per_specimen)) is None:
            log.warning(
                "The model has no validation data, so its counts are not corrected and have no "
                "intervals. Audit them with `taxasieve audit`, or train with more images."
            )
            return None
        if unseen := [
            name for name, n in zip(manifest.classes, known.examples, strict=True) if not n
        ]:
            log.warning(
                f"No validation image shows {listing(unseen)}, so how often the model misses them "
                "is unknown. Without an audit, their counts have no intervals."
            )
        if per_specimen and not rows["specimen"].count():
            log.warning(
                "The model was trained without --specimen, so its error rates are those of single "
                "images. Train with --specimen for a correction that fits specimens."
            )
        return Experience.of(known, detector)

    def _cases(self, piece: Piece) -> Cases:
        """The sample's context comes from the model alone, so that no check vouches for itself."""
        counts = piece.scores.sum(0)
        if experience := self._experience(piece.per_specimen):
            counts = correct_counts(experience.reference, piece.scores, piece.predicted).estimate
        days = (piece.rows["time"].dt.epoch("s") / 86_400).to_numpy()
        unit = np.full(len(days), int(digest(piece.unit), 16) >> 1)
        return Cases(piece.scores, piece.looks, days, unit, context_of(piece.scores, counts))

    def learn_from(self, checks: RandomChecks, pieces: Iterable[Piece]) -> None:
        """Recalibrate on the random checks among the audited `pieces`."""
        cases, answers = [], []
        for piece in pieces:
            drawn = piece.rows["id"].is_in(checks.ids.implode()).to_numpy()
            if len(rows := np.flatnonzero(drawn & (piece.decided != UNDECIDED))):
                cases.append(self._cases(piece).take(rows))
                answers.append(piece.decided[rows])
        given = np.concatenate(answers)
        self._checks, self._known = checks, np.union1d(self._known, given)
        joined = Cases(*map(np.concatenate, zip(*cases, strict=True)))
        codes = np.searchsorted(self._known, given)
        self._recalibration = Recalibration.fit(joined, codes, len(self._known))

    def tallied(self, codes: np.ndarray) -> np.ndarray:
        """How many of these label numbers belong to each row of the taxa."""
        return self._taxa.members @ np.bincount(codes, minlength=len(self._taxa.labels))

    def __call__(self, piece: Piece) -> Estimates:
        rest = piece.decided == UNDECIDED
        validated = self.tallied(piece.decided[~rest])
        if not rest.any():
            return self._estimates([validated] * 3, REVIEWED)
        experience = self._experience(piece.per_specimen)
        examples = experience.examples if experience else np.zeros(self._taxa.classes)
        vouched = self._taxa.model_members @ examples > 0
        if piece.audited and self._checks and self._recalibration:
            return self._by_checks(piece, self._checks, self._recalibration, vouched)
        if experience is None:
            unknown = np.full(len(validated), np.nan)
            raw = validated + self.tallied(piece.predicted[rest])
            return self._estimates([raw, unknown, unknown], UNCORRECTED, vouched)
        return self._by_model(piece, experience, vouched)

    def _estimates(
        self,
        limits: Iterable[np.ndarray],
        method: str,
        vouched: np.ndarray | bool = True,
        known: np.ndarray | np.bool | bool = True,
        remarks: np.ndarray | str | None = None,
    ) -> Estimates:
        """Nothing says how many more there are of a taxon that is not `known`."""
        estimate, low, high = limits
        high = np.where(known, np.maximum(high, estimate), np.nan)
        columns = np.where(known, method, AT_LEAST), vouched, np.asarray(remarks, object)
        spread = (np.broadcast_to(column, len(estimate)) for column in columns)
        return Estimates(np.array([estimate, np.minimum(low, estimate), high]), *spread)

    def _by_model(self, piece: Piece, experience: Experience, vouched: np.ndarray) -> Estimates:
        plan, members = self._results.manifest.counting, self._taxa.model_members
        own = piece.decided < self._taxa.classes
        columns = (
            each[own] for each in (piece.scores, piece.predicted, piece.looks, piece.decided)
        )
        sample = Sample(experience, *columns, members)  # type: ignore[call-arg]
        if self._method:
            estimate, method = sample.estimate(self._method), self._method
        else:
            estimate, method = sample.guarded(plan.method or CORRECTED)
        limits = np.array([estimate, *sample.limits(sample.spread(plan))])
        known, novel = members.any(axis=1), novel_among(piece.looks)
        foreign = novel >= max(_FEWEST_FOREIGN, _FOREIGN_SHARE * piece.rows.height)
        unsupported = known & (~vouched | foreign)
        limits[1:, unsupported] = np.nan
        remarks = np.where(
            unsupported, np.array(_FOREIGN if foreign else _NO_VALIDATION, object), None
        )  # type: ignore[call-overload]
        method += " and reviewed" if (piece.decided != UNDECIDED).any() else ""
        limits += self.tallied(piece.decided[~own])
        return self._estimates(limits, method, vouched, known, remarks)

    def _by_checks(
        self, piece: Piece, checks: RandomChecks, fitted: Recalibration, vouched: np.ndarray
    ) -> Estimates:
        members, cases = self._taxa.members, self._cases(piece)
        found, rest = checks.among(piece.rows), piece.decided == UNDECIDED
        validated = self.tallied(piece.decided[~rest])
        probabilities = np.zeros((len(rest), members.shape[1]), np.float32)
        probabilities[:, self._known] = fitted.probabilities(cases)
        sharp = fitted.for_estimates(probabilities)
        # What was picked by hand since the draw is no sample, so the rest is read in two ways.
        free = rest.copy()
        free[np.setdiff1d(np.flatnonzero(~rest), found["row"].to_numpy())] = True
        readings = (
            sharp[rest].sum(0),
            remainder(sharp[free], piece.predicted[free], piece.decided[free]),
        )
        first, second = (members @ reading for reading in readings)
        estimate = validated + (first + second) / 2

        answers = members.T[np.where(rest, piece.predicted, piece.decided)] > 0
        model = piece.scores @ self._taxa.model_members.T
        if own := own_sample(found, model, answers, rest):
            interval = own.interval(validated, len(rest), int((~rest).sum()))
            limits = np.clip(estimate, interval.low, interval.high), interval.low, interval.high
            remark = f"{found.filter('drawn')['row'].n_unique()} random checks of {len(rest)}"
            return self._estimates(limits, AUDIT, remarks=remark)
        groups = members[:, self._known]
        spread = fitted.spread(cases, groups)
        low, high = count_limits(probabilities[rest] @ members.T, spread, spread)
        low = validated + np.maximum(low + np.minimum(second - first, 0), 0).round()
        high = validated + np.minimum(high + np.maximum(second - first, 0), rest.sum()).round()
        return self._estimates((estimate, low, high), RECALIBRATED, vouched, groups.any(axis=1))
