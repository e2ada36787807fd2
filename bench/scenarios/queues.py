"""The work queue alone: one thread adds a key, gets it and marks it done."""

from ..errors import SubjectFailed
from ..roster import KUBELOOP
from .trial import Figures, Trial, cost_of_a_round

_KEYS = 1000


def queue(trial: Trial) -> Figures:
    expect = {"count": _KEYS, "checksum": sum(len(f"team/object-{n}") for n in range(_KEYS))}
    figures = {}
    with trial.spawn() as process:
        for label, metrics in (("plain", False), ("metered", True)):
            cpu, reply = cost_of_a_round(
                process, label, "queue", keys=_KEYS, metrics=metrics, expect=expect
            )
            adds = reply["rounds"] * _KEYS if metrics else 0
            if trial.subject == KUBELOOP and reply["metered"] != adds:
                raise SubjectFailed(f"its metrics counted {reply['metered']} adds, not {adds}")
            figures[f"{label}_cpu"] = cpu / _KEYS
    return figures
