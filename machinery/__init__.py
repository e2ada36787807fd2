"""Values and time, with no I/O: what every other part of kubeloop is made of."""

from .clock import Clock
from .durations import format_duration, parse_duration
from .errors import KubeloopError, Stopped, WaitTimeout
from .fields import FieldSelector
from .keys import Key, Kind
from .names import is_dns_label, is_dns_subdomain, is_path_segment
from .objects import Object
from .protocols import Recorder, Runnable
from .quantities import Quantity
from .selectors import LabelSelector, Selector, SelectorError
from .stop import Stop
from .wait import Backoff, poll, until

__all__ = [
    "Backoff",
    "Clock",
    "FieldSelector",
    "Key",
    "Kind",
    "KubeloopError",
    "LabelSelector",
    "Object",
    "Quantity",
    "Recorder",
    "Runnable",
    "Selector",
    "SelectorError",
    "Stop",
    "Stopped",
    "WaitTimeout",
    "format_duration",
    "is_dns_label",
    "is_dns_subdomain",
    "is_path_segment",
    "parse_duration",
    "poll",
    "until",
]
