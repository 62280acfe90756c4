"""How much of a model's budget is free, given that the last confirmation is part of it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from modelblaster.engine.episode.clock import Clock

WARM = 0.5  # of the first profile, which loads compilers and libraries too, that the next should take
_CAUTION = 1.2  # times what a confirmation should take
_DARING = 0.6  # the same, where there is nothing to lose
_MORE_TRIALS = 5  # that a thorough check has than a quick one
_TRIAL_SECONDS, _TRIAL_RUNS = 0.15, 100  # what each costs: so much, and that many runs of the model, for float64
_RUNS_TO_TIME = 5  # of the baseline


class Budget:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.took = dict.fromkeys(("check", "thorough", "time", "profile"), 0.0)  # seconds, for the latest of each
        self.baseline_seconds = 0.0  # of one run, if timing it takes any
        self.model_seconds = 0.0  # in the first profile
        self.is_behind = False  # what there is does not beat the baseline
        self.is_suspended = False
        self._first_check = 0.0

    def note(self, request: str, seconds: float) -> None:
        self.took[request] = seconds
        self._first_check = self._first_check or self.took["check"]

    @property
    def confirmation(self) -> float:
        """The seconds to keep in hand for one."""
        trial = min(self._first_check, _TRIAL_SECONDS + _TRIAL_RUNS * self.model_seconds)
        check = self.took["thorough"] or self._first_check + _MORE_TRIALS * trial
        timing = max(
            self.took["time"] or min(self.took["profile"], self._first_check), _RUNS_TO_TIME * self.baseline_seconds
        )
        return (_DARING if self.is_behind else _CAUTION) * (check + timing)

    @property
    def spare(self) -> float:
        return math.inf if self.is_suspended else self.clock.left - self.confirmation

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For what is done whatever it takes."""
        self.is_suspended = True
        try:
            yield
        finally:
            self.is_suspended = False
