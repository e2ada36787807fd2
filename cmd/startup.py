"""The set-up that all programs share: the connection, logs, and signals.

    flags = Flags("kubeloop-example", "Shows how a program starts.")
    startup = Startup(flags)
    flags.parse(argv)
    return startup.run(lambda stop: work(startup.connect(), stop))

Flags have the names that Kyverno gives them. `serving` adds what a long-running program needs.
"""

import logging
import math
import platform
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, get_args

from ..machinery import Kind, KubeloopError, Stop
from ..manager import TimeFormat, configure_logging, stop_on_signals
from . import program
from .flags import Flags

if TYPE_CHECKING:
    from ..client import Client

log = logging.getLogger("kubeloop")

OnCall = Callable[[str, str, Kind | None], None]

_Format = Literal["text", "json"]
_FORMATS: tuple[_Format, ...] = get_args(_Format)
_TIMES: tuple[TimeFormat, ...] = get_args(TimeFormat)
_DEBUG_FROM = 4
_KLOG_BOOLEANS = (
    "add_dir_header",
    "alsologtostderr",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
)
_KLOG_STRINGS = (
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "vmodule",
)


class Startup:
    """Declares the common flags. Its methods are for after they have been parsed.

    Without `find_kubeconfig`, neither KUBECONFIG nor ~/.kube/config is ever read.
    """

    def __init__(
        self, flags: Flags, *, find_kubeconfig: bool = True, log_format: _Format = "text"
    ) -> None:
        self._flags, self._find_kubeconfig = flags, find_kubeconfig
        fallback = (
            "KUBECONFIG, else the Pod's service account, else ~/.kube/config"
            if find_kubeconfig
            else "the Pod's service account, and never KUBECONFIG or ~/.kube/config"
        )
        self._kubeconfig = flags.string("kubeconfig", "", f"A kubeconfig. Without it: {fallback}.")
        self._context = flags.string("context", "", "A context other than the current one.")
        self._qps = flags.number(
            "clientRateLimitQPS", 100, "Requests a second; 0 for no limit.", minimum=0, maximum=1e9
        )
        self._burst = flags.integer(
            "clientRateLimitBurst", 200, "Requests let through at once.", minimum=1
        )
        self._format = flags.choice(
            "loggingFormat", log_format, "How logs are written to stderr.", choices=_FORMATS
        )
        self._time_format = flags.choice(
            "loggingtsFormat", _TIMES[0], "How a log line shows its time.", choices=_TIMES
        )
        self._verbosity = flags.integer(
            "v", 2, f"0 logs only warnings and errors; {_DEBUG_FROM} adds debugging.", minimum=0
        )
        flags.no_effect(
            flags.boolean("disableLogColor", False, "Logs have no colour."),
            *(flags.boolean(name, False, "A flag of klog.") for name in _KLOG_BOOLEANS),
            *(flags.string(name, "", "A flag of klog.") for name in _KLOG_STRINGS),
        )

    def run(self, body: Callable[[Stop], int | None]) -> int:
        """Call `body` with a Stop that SIGTERM and SIGINT set, and return the exit code."""
        name, verbosity = self._flags.name, self._verbosity.value
        configure_logging(
            format=self._format.value,
            level=logging.INFO if verbosity else logging.WARNING,
            time_format=self._time_format.value,
        )
        # Ours alone: another library's debugging may show credentials.
        log.setLevel(logging.DEBUG if verbosity >= _DEBUG_FROM else logging.NOTSET)
        with stop_on_signals(Stop()) as stop:
            log.info("%s %s on Python %s", name, program.version(), platform.python_version())
            if idle := self._flags.given_without_effect():
                log.info("these flags have no effect: %s", ", ".join(idle))
            report = log.error if self._format.value == "json" else program.say
            return program.run(name, lambda: body(stop), report=report)

    def logging_flags(self) -> list[str]:
        """What makes a child process log as this one does."""
        flags = (self._format, self._time_format, self._verbosity)
        return [f"--{flag.name}={flag.value}" for flag in flags]

    def connect(self, *, on_call: OnCall | None = None, timeout: float | None = None) -> "Client":
        """Return a client. No request is made yet."""
        from ..client import Client, ConfigError  # late: kapp-controller's sidecar has none

        path, context = self._kubeconfig.value or None, self._context.value or None
        options: dict[str, Any] = {"timeout": timeout} if timeout else {}
        qps = self._qps.value if 0 < self._qps.value < math.inf else None
        options |= {"qps": qps, "burst": self._burst.value, "on_call": on_call}
        if path or self._find_kubeconfig:
            return Client.connect(path, context=context, **options)
        if context:
            raise program.UsageError("--context needs --kubeconfig")
        try:
            return Client.in_cluster(**options)
        except ConfigError as error:
            raise KubeloopError(
                f"{error} This program takes one only from --kubeconfig."
            ) from error
