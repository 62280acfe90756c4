"""How much of a model's budget is free, given that the last confirmation is part of it."""

from modelblaster.engine.episode.clock import Clock

CAUTION = 1.3  # times what a confirmation should take
WARM = 0.5  # of the first profile, which loads compilers and libraries too, that the next should take
_TRIALS = 6  # in a thorough check, each as costly as the first quick one, which had to work out its reference
_RUNS_TO_TIME = 5  # of the baseline


class Budget:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.took = dict.fromkeys(("check", "thorough", "time", "profile"), 0.0)  # seconds, for the latest of each
        self.baseline_seconds = 0.0  # of one run, if timing it takes any
        self._longest_check = 0.0

    def note(self, request: str, seconds: float) -> None:
        self.took[request] = seconds
        self._longest_check = max(self._longest_check, self.took["check"])

    @property
    def confirmation(self) -> float:
        """The seconds to keep in hand for one."""
        check = self.took["thorough"] or _TRIALS * self._longest_check
        return CAUTION * (check + max(self.took["time"], _RUNS_TO_TIME * self.baseline_seconds))

    @property
    def spare(self) -> float:
        return self.clock.left - self.confirmation
