"""The `workqueue_*` metrics, named and bucketed as in controller-runtime."""

from collections.abc import Hashable

from ..machinery.metrics import Family, Histogram, Sample

_BUCKETS = tuple(float(f"1e{exponent}") for exponent in range(-8, 4))

_DEPTH = Family("workqueue_depth", "gauge", "Keys that need work and have not been handed out.")
_ADDS = Family("workqueue_adds", "counter", "Adds that were not merged into a waiting key.")
_RETRIES = Family("workqueue_retries", "counter", "Delayed and rate-limited adds.")
_WAITED = Family("workqueue_queue_duration_seconds", "histogram", "Time from add to get.")
_WORKED = Family("workqueue_work_duration_seconds", "histogram", "Time from get to done.")
_UNFINISHED = Family("workqueue_unfinished_work_seconds", "gauge", "Summed age of the held keys.")
_LONGEST = Family(
    "workqueue_longest_running_processor_seconds", "gauge", "Age of the oldest held key.", max
)


class QueueMetrics:
    """One queue's figures. The queue's lock guards them."""

    def __init__(self, name: str) -> None:
        self.retries = 0
        self._labels = {"name": name, "controller": name}
        self._adds = 0
        self._added_at: dict[Hashable, float] = {}
        self._taken_at: dict[Hashable, float] = {}
        self._waited, self._worked = Histogram(_BUCKETS), Histogram(_BUCKETS)

    def added(self, key: Hashable, now: float) -> None:
        self._adds += 1
        self._added_at[key] = now

    def taken(self, key: Hashable, now: float) -> None:
        self._waited.observe(now - self._added_at.pop(key))
        self._taken_at[key] = now

    def finished(self, key: Hashable, now: float) -> None:
        self._worked.observe(now - self._taken_at.pop(key))

    def samples(self, now: float) -> list[Sample]:
        ages = [now - taken_at for taken_at in self._taken_at.values()]
        return [
            (_DEPTH, self._labels, len(self._added_at)),
            (_ADDS, self._labels, self._adds),
            (_RETRIES, self._labels, self.retries),
            (_WAITED, self._labels, self._waited.copy()),
            (_WORKED, self._labels, self._worked.copy()),
            (_UNFINISHED, self._labels, sum(ages)),
            (_LONGEST, self._labels, max(ages, default=0.0)),
        ]
