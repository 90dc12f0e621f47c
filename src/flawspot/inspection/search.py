"""Finding a layout among detections, of which some are missing and some are spurious.

Pairs of far-apart studs, laid on pairs of detections, give many rough poses. The promising ones
are refined side by side, so that a grid's slips by a pitch compete on equal terms with the truth.
"""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from flawspot.boxes import Flags, Floats, Ints
from flawspot.inspection.pose import TERMS, Points, Pose, as_points, basis, within
from flawspot.inspection.rules import PoseRange

_PAIRS, _PROBES = 14, 24
_MOST_ROUGH, _MOST_REFINED = 40_000, 120  # poses
_OVERREACH = 1.4  # poses past the allowed range are tried too, to tell when the part lies there
_MOST_AT_A_GLANCE = 64  # studs; more lie too close for so rough a start
_MOST_CELLS = 384  # along the raster of nearest detections


class Candidates(NamedTuple):
    """Different poses, the best first."""

    terms: Floats  # (H, TERMS)
    support: Floats  # (H,) about the number of studs that each finds
    allowed: Flags  # (H,)


class _Nearest:
    """The nearest of some points to any place, looked up in a raster."""

    def __init__(self, points: Points, cell: float) -> None:
        low = complex(points.real.min(), points.imag.min())
        extent = complex(points.real.max(), points.imag.max()) - low
        self._low, self._step = low, 1 / max(cell, max(extent.real, extent.imag) / _MOST_CELLS)
        self._last = int(extent.real * self._step) + 1, int(extent.imag * self._step) + 1
        empty = np.ones((self._last[1] + 1, self._last[0] + 1), np.uint8)
        cells = self._cells(points)
        empty.flat[cells] = 0
        _, numbered = cv2.distanceTransformWithLabels(
            empty, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        labels = np.asarray(numbered, np.int32)
        owners = np.zeros(len(points) + 1, np.intp)
        owners[labels.flat[cells]] = np.arange(len(points))
        self._owners = owners.take(labels.ravel())

    def __call__(self, places: Points) -> Ints:
        return self._owners.take(self._cells(places))

    def _cells(self, places: Points) -> Ints:
        scaled = (places - self._low) * self._step
        x, y = scaled.real.astype(np.int32), scaled.imag.astype(np.int32)
        x, y = (
            np.minimum(np.maximum(v, 0), last) for v, last in zip((x, y), self._last, strict=True)
        )
        return np.asarray(y * (self._last[0] + 1) + x)


class Searcher:
    def __init__(self, points: Points, kinds: Ints, tolerances: Floats, limits: PoseRange) -> None:
        self._points, self._kinds, self._limits = points.astype(np.complex64), kinds, limits
        self.centre, self.noise = complex(points.mean()), float(np.median(tolerances)) / 3
        self.radius = max(float(np.abs(points - self.centre).max()), 6 * self.noise)
        self._basis = basis(self._points, self.centre, self.radius).astype(np.complex64)
        self._products = np.einsum("nk,nl->nkl", self._basis.conj(), self._basis).real
        # Each term is held near zero as firmly as its range is narrow, against the noise.
        ranges = [10, 10, limits.scale, np.radians(limits.turn), *[limits.perspective] * 4]
        self._prior = np.diag((self.noise / (self.radius * np.maximum(ranges, 1e-4))) ** 2)

        gaps = np.abs(points[:, None] - points)
        spacing = np.where(np.eye(len(points), dtype=bool), 10 * self.radius, gaps).min(axis=1)
        self._cell = max(float(np.median(np.minimum(spacing, 4 * tolerances))) / 4, 1e-3)
        self._gates = tolerances.astype(np.float32)
        rough = np.minimum(1.5 * tolerances + 2 * limits.perspective * self.radius, 0.45 * spacing)
        self._rough_gates = np.maximum(rough, tolerances).astype(np.float32)
        self._pairs, self._probes = _far_pairs(gaps), _spread_out(gaps, _PROBES)

    def pose(self, terms: Floats) -> Pose:
        return Pose(self.centre, self.radius, terms)

    def search(self, found: Points, kinds: Ints, hint: Pose | None = None) -> Candidates:
        """With a `hint`, only that pose is refined."""
        terms: Floats = np.zeros((0, TERMS))
        if hint:
            shift = complex(hint(np.array(self.centre))) - self.centre
            terms = Pose.rigid(self.centre, self.radius, shift, hint.factor).terms[None]
        support: Floats = np.zeros(len(terms))
        if len(found):
            found = found.astype(np.complex64)
            nearest = _Nearest(found, self._cell)
            terms = terms if hint else self._rough(found, nearest)
            if len(terms):
                terms, support = self._refine(terms, found, kinds, nearest)
        return Candidates(terms, support, within(terms, self.radius, self._limits, self.noise))

    def glance(self, found: Points) -> Floats | None:
        """The pose next to the one that lays middle on middle, if it is allowed and unrivalled."""
        if len(self._points) > _MOST_AT_A_GLANCE or len(found) <= self._overlap:
            return None
        terms = Pose.rigid(self.centre, self.radius, complex(found.mean()) - self.centre).terms[
            None
        ]
        apart = np.abs(self.places(terms)[0][:, None] - found)
        for gates in (3 * self._rough_gates, self._rough_gates):
            weights = 1 / (1 + (apart.min(axis=1) / gates) ** 4)
            terms = self.fit(weights[None], found[apart.argmin(axis=1)][None], terms)
            apart = np.abs(self.places(terms)[0][:, None] - found)
            if (hits := int((apart.min(axis=1) <= self._gates).sum())) == len(found):
                break
        # Any other pose finds at most the studs that overlap, and the detections left over.
        unrivalled = hits > self._overlap + max(len(found) - hits, 0) + 1
        return terms[0] if unrivalled and within(terms, self.radius, self._limits, 0)[0] else None

    @cached_property
    def _overlap(self) -> float:
        """The most studs that the layout shares with itself in another allowed pose."""
        doubled = {key: 2 * getattr(self._limits, key) for key in ("shift", "turn", "scale")}
        wide = Searcher(
            self._points, self._kinds, self._gates, self._limits.model_copy(update=doubled)
        )
        others = wide.search(self._points, self._kinds).support[1:]
        return float(others.max(initial=len(self._points) / 2))

    def fit(self, weights: Floats, targets: Points, before: Floats) -> Floats:
        """(H, TERMS) least squares, from (H, studs) weights and places.

        Shift, scale and turn stay as `before` where too few studs are found to say.
        """
        pull = (((targets - self._points) * weights) @ self._basis.conj()).real
        pull = pull + before[:, :4] @ self._prior[:4]
        return np.asarray(np.linalg.solve(self._normal(weights), pull[..., None])[..., 0])

    def leverage(self, weights: Floats) -> Floats:
        """(studs,) the share of its own error that each stud hides by pulling the fit along."""
        inverse = np.linalg.inv(self._normal(weights[None])[0])
        return np.asarray(
            weights * (self._products.reshape(len(weights), -1) @ inverse.ravel()) / 2
        )

    def places(self, terms: Floats) -> Points:
        return np.asarray(self._points + terms.astype(np.float32) @ self._basis.T)

    def _normal(self, weights: Floats) -> Floats:
        sums = weights @ self._products.reshape(len(self._points), -1)
        return np.asarray(sums.reshape(-1, TERMS, TERMS) + self._prior)

    def _rough(self, found: Points, nearest: _Nearest) -> Floats:
        shift, factor = self._from_pairs(found)
        if min(len(found), len(self._points)) <= 3:  # a single stud may be all that there is
            shift = np.append(shift, single := (found[:, None] - self._points).ravel())
            factor = np.append(factor, np.ones_like(single))
        kept = np.flatnonzero(np.abs(shift) <= _OVERREACH * self._limits.shift + 6 * self.noise)
        kept = kept[:: len(kept) // _MOST_ROUGH + 1]
        shift, factor = shift[kept], factor[kept]
        if len(kept) > _PAIRS:
            probes = self._points[self._probes] - self.centre
            places = (shift + self.centre)[:, None] + factor[:, None] * probes
            misses = np.abs(found.take(nearest(places)) - places) / self._rough_gates[self._probes]
            hits = np.maximum(1 - misses**2, 0).sum(axis=1)
            kept = np.argsort(-hits)[:_MOST_REFINED]
            kept = kept[hits[kept] >= 0.55 * hits[kept[0]]]
            shift, factor = shift[kept], factor[kept]
        terms, change = np.zeros((len(shift), TERMS)), (factor - 1) * self.radius
        terms[:, :4] = np.stack([shift.real, shift.imag, change.real, change.imag], axis=1)
        return terms

    def _from_pairs(self, found: Points) -> tuple[Points, Points]:
        limits, ends = self._limits, self._points[self._pairs]  # (pairs, 2)
        turn, scale = np.radians(min(_OVERREACH * limits.turn, 180)), _OVERREACH * limits.scale
        sway = scale + 2 * np.sin(turn / 2) + 2 * limits.perspective
        reach = _OVERREACH * limits.shift + sway * np.abs(ends - self.centre) + 6 * self.noise
        apart = np.abs(found - ends[..., None])
        # For each end, its nearest detections: as many as any end has within reach.
        many = min(int((apart <= reach[..., None]).sum(axis=2).max(initial=0)), 200)
        near = found.take(np.argsort(apart, axis=2)[..., :many])
        span = ends[:, 1] - ends[:, 0]
        near_by_span = near / span[:, None, None]
        factor = near_by_span[:, 1, None, :] - near_by_span[:, 0, :, None]
        spare = (2 * limits.perspective + 4 * self.noise / np.abs(span))[:, None, None]
        size = np.abs(factor)
        fits = np.abs(size - 1) <= np.minimum(scale + spare, 0.7)
        fits &= factor.real >= size * np.cos(np.minimum(turn + spare, np.pi)) - 1e-6
        pair, first, _ = np.nonzero(fits)
        factor = factor[fits]
        return near[pair, 0, first] - self.centre - factor * (ends[pair, 0] - self.centre), factor

    def _refine(
        self, terms: Floats, found: Points, kinds: Ints, nearest: _Nearest
    ) -> tuple[Floats, Floats]:
        """Fit each pose to the detections nearest its studs, with a gate that narrows."""
        for gates in (self._rough_gates, self._rough_gates, self._gates):
            places = self.places(terms)
            targets = found.take(nearest(places))
            weights = np.maximum(1 - (np.abs(targets - places) / gates) ** 2, 0)
            # Poses that have met, or have fallen far behind, need no more work.
            kept = self._distinct(terms, weights.sum(axis=1), 1) if len(terms) > _PAIRS else ...
            terms = self.fit(weights[kept], targets[kept], terms[kept])
        places = self.places(terms)
        chosen = nearest(places)
        misses = np.abs(found.take(chosen) - places) / self._gates
        worth = np.where(kinds.take(chosen) == self._kinds, 1, 0.6)
        support = (worth * (1 - misses**2 / 2) * (misses <= 1)).sum(axis=1)
        kept = self._distinct(terms, support, 4.5)
        return terms[kept], support[kept]

    def _distinct(self, terms: Floats, support: Floats, noises: float) -> Ints:
        """The best first, without any that lies within so many times the noise of a better one."""
        order = np.argsort(-support, kind="stable")
        order = order[support[order] >= 0.5 * support[order[0]]]
        shift, change = as_points(terms[order, :2]), as_points(terms[order, 2:4])
        gaps = np.abs(shift[:, None] - shift) + np.abs(change[:, None] - change)
        return np.asarray(
            order[(gaps < noises * self.noise).argmax(axis=1) == np.arange(len(order))]
        )


def _spread_out(gaps: Floats, count: int) -> Ints:
    """Studs that are each as far as can be from those before, and so mostly on the rim."""
    chosen = [int(gaps.max(axis=1).argmax())]
    nearest = gaps[chosen[0]]
    while len(chosen) < count and nearest.max() > 0:
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, gaps[chosen[-1]])
    return np.array(chosen)


def _far_pairs(gaps: Floats) -> Ints:
    """(pairs, 2) long ones that share few studs, so that a missing stud spoils few of them."""
    studs = _spread_out(gaps, 2 * _PAIRS)
    lengths, uses = np.triu(gaps[np.ix_(studs, studs)]), np.zeros(len(studs))
    pairs: list[Ints] = []
    while len(pairs) < _PAIRS + 1 and lengths.any():
        merit = lengths / 3.0 ** (uses[:, None] + uses)
        pair = np.unravel_index(merit.argmax(), merit.shape)
        pairs.append(studs[list(pair)])
        lengths[pair] = 0
        uses[list(pair)] += 1
    return np.array(pairs, np.intp).reshape(-1, 2)
