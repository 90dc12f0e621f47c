"""Noticing that brightness, sharpness or scores have drifted, before verdicts suffer."""

import json
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from statistics import median

from flawspot.errors import FlawspotError
from flawspot.images import Pixels
from flawspot.inspection.frame import Frame
from flawspot.station.recipes import Live
from flawspot.station.records.history import History
from flawspot.station.records.store import Store

WINDOW = 15  # sampled parts; their median is judged, so a few odd ones raise no notice
_REST = 50  # times as long as a sample took, so that sampling takes 2% of the time
_MOST_WAITING_BYTES = 64_000_000
_BRIGHTNESS = 1.2  # times beyond the taught range
_SHARPNESS = 1.4  # times the recipe's limit, which is about half of what was taught
_FAINTEST = 0.03


class _Trend:
    """The latest samples of one version of a recipe."""

    def __init__(self, live: Live, usual: dict[str, float] | None) -> None:
        self.live = live
        self.usual = usual  # median scores of its first OK parts
        self.notices: dict[str, str] = {}
        self.frames: deque[tuple[float, float, float]] = deque(maxlen=WINDOW)
        self.scores: deque[dict[str, float]] = deque(maxlen=WINDOW)

    def add(self, pixels: Pixels, is_ok: bool) -> None:
        frame = Frame(pixels, self.live.recipe.model.manifest.preprocessing)
        self.frames.append((frame.brightness, frame.sharpness[0], frame.sharpness[1]))
        if is_ok:
            self.scores.append(self._closest_scores(pixels))
        self.notices = dict([*self._frame_drift(), *self._score_drift()])

    def median_scores(self) -> dict[str, float]:
        return {label: median(s[label] for s in self.scores) for label in self.scores[0]}

    def _closest_scores(self, pixels: Pixels) -> dict[str, float]:
        """For each class, the score nearest to an NG: the strongest defect, the weakest stud."""
        recipe, seen = self.live.recipe, defaultdict(list)
        for doubt in recipe.examine(pixels, "", _FAINTEST).doubts:
            if doubt.check and doubt.check.key != "extra":
                seen[doubt.check.label].append(doubt.score)
        defects = {label: max(seen[label], default=0) for label in recipe.rules.defects}
        return defects | {label: min(seen[label], default=1) for label in recipe.rules.expect}

    def _frame_drift(self) -> Iterator[tuple[str, str]]:
        if len(self.frames) < WINDOW:
            return
        rules = self.live.recipe.rules.image
        brightness, *sharpness = map(median, zip(*self.frames, strict=True))
        low, high = rules.usual_brightness or (0, 255)
        if not low / _BRIGHTNESS <= brightness <= high * _BRIGHTNESS:
            taught = f"{low:.0f} to {high:.0f} was taught"
            yield "brightness", f"brightness has drifted to {brightness:.0f}, and {taught}"
        for value, least in zip(sharpness, rules.least_sharpness or (), strict=False):
            if value < least * _SHARPNESS:
                yield "sharpness", f"sharpness has drifted to {value:.3g}; below {least:g} is ERROR"

    def _score_drift(self) -> Iterator[tuple[str, str]]:
        if not self.usual or len(self.scores) < WINDOW:
            return
        rules = self.live.recipe.rules
        limits = {label: rule.threshold for label, rule in rules.defects.items()}
        limits |= {label: rule.in_place for label, rule in rules.expect.items()}
        drifted = [
            f"{label} from {usual:.2f} to {score:.2f}, with NG at {limits[label]:.2f}"
            for label, score in self.median_scores().items()
            if abs(score - limits[label]) < abs((usual := self.usual[label]) - limits[label]) / 2
        ]
        if drifted:
            yield "scores", f"the scores of OK parts have drifted: {'; '.join(drifted)}"


class Drift:
    """Parts are offered as they are judged, and `sample` measures some on another thread."""

    def __init__(self, store: Store, history: History) -> None:
        self._store = store
        self._history = history
        self._trends: dict[str, _Trend] = {}
        self._waiting: deque[tuple[Live, Pixels, bool]] = deque(maxlen=WINDOW)

    def offer(self, live: Live, pixels: Pixels, is_ok: bool) -> None:
        if not self._waiting or pixels.nbytes * WINDOW < _MOST_WAITING_BYTES:
            self._waiting.append((live, pixels, is_ok))

    def notices(self, live: Live) -> dict[str, str]:
        """By what has drifted: brightness, sharpness or scores."""
        trend = self._trends.get(live.name)
        return trend.notices if trend and trend.live is live else {}

    def sample(self, stopping: threading.Event) -> None:
        while self._waiting and not stopping.is_set():
            live, pixels, is_ok = self._waiting.popleft()
            trend, started = self._trend(live), time.perf_counter()
            trend.add(pixels, is_ok)
            if trend.usual is None and len(trend.scores) == WINDOW:
                trend.usual = trend.median_scores()
                with suppress(FlawspotError), self._store.writing() as database:
                    database.execute(
                        "UPDATE versions SET usual_scores = ? WHERE id = ?",
                        (json.dumps(trend.usual), live.version),
                    )
            stopping.wait(_REST * (time.perf_counter() - started))

    def _trend(self, live: Live) -> _Trend:
        if live.name not in self._trends or self._trends[live.name].live is not live:
            sql = "SELECT ifnull(usual_scores, 'null') FROM versions WHERE id = ?"
            usual = json.loads(self._history.query(sql, (live.version,))[0][0])
            self._trends[live.name] = _Trend(live, usual)
        return self._trends[live.name]
