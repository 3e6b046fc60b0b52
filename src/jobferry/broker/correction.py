"""Correcting a queue's forecasts by the waits that were seen there."""

import math
from collections.abc import Sequence

from msgspec import Struct

NEWEST_WAITS = 30
"""Older ones are not looked at."""

_AT_ONCE_S = 1
# As if this many forecasts had been right, so that one odd wait changes little.
_TRUST = 2
# And as many more, for each unit of variance in the errors' logarithms: errors that disagree are chance.
_TRUST_IF_SCATTERED = 10
_MOST_FACTOR = 10


class SeenWait(Struct, frozen=True):
    forecast_s: float  # Uncorrected.
    waited_s: float


class Correction(Struct, frozen=True):
    delay_s: float = 0  # What a job waits although it should start at once.
    factor: float = 1
    waits: int = 0

    def applied(self, forecast_s: float) -> float:
        return self.delay_s + self.factor * forecast_s


NO_CORRECTION = Correction()


def correction_from(waits: Sequence[SeenWait]) -> Correction:
    newest = waits[-NEWEST_WAITS:]
    delays = sorted([0.0, *[max(0, wait.waited_s) for wait in newest if wait.forecast_s < _AT_ONCE_S]])
    delay_s = delays[(len(delays) - 1) // 2]  # The lower median, so that it takes two long waits to count.
    errors = [
        math.log(min(_MOST_FACTOR, max(1 / _MOST_FACTOR, (wait.waited_s - delay_s) / wait.forecast_s)))
        for wait in newest
        if wait.forecast_s >= _AT_ONCE_S
    ]
    if not errors:
        return Correction(delay_s, 1, len(newest))
    mean = sum(errors) / len(errors)
    scatter = sum([(error - mean) ** 2 for error in errors]) / len(errors)
    trust = _TRUST + _TRUST_IF_SCATTERED * scatter
    return Correction(delay_s, math.exp(sum(errors) / (len(errors) + trust)), len(newest))
