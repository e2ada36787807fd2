"""The background controller's own flags and variables, as the options of its parts."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ...controllers.kyverno.background import BackgroundOptions
from ...controllers.kyverno.services import HELPERS, ServiceOptions, secret_key
from ...machinery import Key, KubeloopError, parse_duration
from ...manager import EventOptions
from .. import program
from ..flags import Flags
from ..literals import parse_bool, parse_list, parse_namespace
from ..startup import log

T = TypeVar("T")

_DEFAULT, _BACKGROUND = ServiceOptions(), BackgroundOptions()
_EVENT_WORKERS = 3


class Options:
    """Declares the flags. Read it after they have been parsed."""

    def __init__(self, flags: Flags, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._standalone = flags.boolean(
            "standalone", False, "Watch triggers directly, with no webhook and no UpdateRequests."
        )
        self._workers = flags.integer(
            "genWorkers", _BACKGROUND.workers, "Triggers served at once.", minimum=1, maximum=1000
        )
        self._resync = flags.duration(
            "resyncPeriod",
            _DEFAULT.resync,
            "How often kinds and schemas are read again if CRDs cannot be watched; 0 for never.",
            minimum=0,
        )
        self._declare_events(flags)
        self._declare_context(flags)
        self._declare_registries(flags)
        _declare_idle(flags)

    def _declare_events(self, flags: Flags) -> None:
        self._max_events = flags.integer(
            "maxQueuedEvents",
            1000,
            "Events of each type that may wait; further ones are dropped. 0 drops all.",
            minimum=0,
        )
        self._omit = flags.custom(
            "omitEvents", "", "Reasons of Events not to write, with commas.", parse=parse_list
        )
        self._events_qps = flags.number(
            "eventsRateLimitQPS", 1000, "Events a second; 0 for no limit.", minimum=0, maximum=1e9
        )
        self._events_burst = flags.integer(
            "eventsRateLimitBurst", 2000, "Events let through at once.", minimum=1
        )

    def _declare_context(self, flags: Flags) -> None:
        self._caching = flags.boolean(
            "enableConfigMapCaching", True, "Cache ConfigMaps labelled cache.kyverno.io/enabled."
        )
        self._deferred = flags.boolean(
            "enableDeferredLoading", True, "Load a context entry only when it is used."
        )
        self._exceptions = flags.boolean(
            "enablePolicyException", False, "Honour the PolicyExceptions in --exceptionNamespace."
        )
        self._exception_namespace = flags.custom(
            "exceptionNamespace",
            "",
            "A namespace, or * for all.",
            parse=lambda text: text if text == "*" else parse_namespace(text),
        )
        self._max_length = flags.integer(
            "maxAPICallResponseLength",
            _DEFAULT.max_response_length,
            "Bytes in the answer to a service call; 0 for no limit.",
            minimum=0,
        )
        self._call_timeout = flags.duration(
            "apiCallTimeout",
            _DEFAULT.call_timeout,
            "The time for a service call; 0 for no limit.",
            minimum=0,
        )
        self._tenant_calls = flags.boolean(
            "allowServiceCallsInNamespacedPolicies",
            False,
            "Let a namespaced Policy call any URL or registry that this process can reach.",
        )
        self._max_entries = flags.integer(
            "maxGlobalContextEntries", 0, "GlobalContextEntries loaded; 0 for all.", minimum=0
        )

    def _declare_registries(self, flags: Flags) -> None:
        self._pull_secrets = flags.custom(
            "imagePullSecrets",
            "",
            "Secrets with registry logins, each as name or namespace/name, with commas.",
            parse=_secrets,
        )
        self._insecure = flags.boolean(
            "allowInsecureRegistry", False, "Accept any certificate from a registry, or plain HTTP."
        )
        self._helpers = flags.custom(
            "registryCredentialHelpers",
            "",
            f"Further sources of logins, with commas: {', '.join(HELPERS)}.",
            parse=_helpers,
        )

    def check(self) -> None:
        """Raise KubeloopError for a bad variable, before anything has been started."""
        _ = self.services, self.background
        if self._exceptions.value and not self._exception_namespace.value:
            log.warning("--enablePolicyException has no effect without --exceptionNamespace")

    @cached_property
    def background(self) -> BackgroundOptions:
        return BackgroundOptions(
            standalone=self._standalone.value,
            workers=self._workers.value,
            rescan=self._variable("BACKGROUND_SCAN_INTERVAL", _interval, _BACKGROUND.rescan),
        )

    @cached_property
    def services(self) -> ServiceOptions:
        namespace = self._variable("KYVERNO_NAMESPACE", parse_namespace, _DEFAULT.namespace)
        deferred = self._deferred.value
        if not self._deferred.given:
            deferred = self._variable("FLAG_ENABLE_DEFERRED_LOADING", parse_bool, deferred)
        return ServiceOptions(
            namespace=namespace,
            config_name=self._variable("INIT_CONFIG", str, _DEFAULT.config_name),
            metrics_config_name=self._variable("METRICS_CONFIG", str, _DEFAULT.metrics_config_name),
            version=program.version(),
            resync=self._resync.value,
            omit_events=frozenset(self._omit.value),
            cache_config_maps=self._caching.value,
            deferred_loading=deferred,
            max_global_entries=self._max_entries.value,
            exception_namespace=self._exception_namespace.value if self._exceptions.value else "",
            tenant_service_calls=self._tenant_calls.value,
            max_response_length=self._max_length.value,
            call_timeout=self._call_timeout.value,
            scoped_token=self._variable("KYVERNO_SCOPED_TOKEN_PATH", Path, _DEFAULT.scoped_token),
            pull_secrets=tuple(secret_key(name, namespace) for name in self._pull_secrets.value),
            insecure_registry=self._insecure.value,
            credential_helpers=self._helpers.value,
        )

    @property
    def events(self) -> EventOptions:
        return EventOptions(
            max_queued=self._max_events.value,
            workers=_EVENT_WORKERS,
            qps=min(1e9, self._events_qps.value or 1e9),
            burst=self._events_burst.value,
            limit_per_object=False,  # one policy's Events are about any number of triggers
        )

    def _variable(self, name: str, parse: Callable[[str], T], default: T) -> T:
        text = self._environment.get(name, "")
        try:
            return parse(text) if text else default
        except ValueError as error:
            raise KubeloopError(f'invalid value "{text}" for {name}: {error}') from error


def _declare_idle(flags: Flags) -> None:
    reports, go = "No reports are written.", "For Go's runtime."
    cel, tls = "For the CEL policy kinds.", "/metrics is served over plain HTTP."
    flags.no_effect(
        flags.string("imageSignatureRepository", "", "For verifyImages rules."),
        flags.boolean("crdWatcher", False, "New kinds are always noticed."),
        flags.string("enableReporting", "", reports),
        flags.string("allowedResults", "", reports),
        flags.integer("maxBackgroundReports", 0, reports),
        flags.string("exemplarFilter", "", "Metrics have no exemplars."),
        flags.string("metricsCASecretName", "", tls),
        flags.string("metricsTLSSecretName", "", tls),
        flags.string("metricsKeyAlgorithm", "", tls),
        flags.duration("metricsRenewBefore", 0, tls),
        flags.string("metricsServerIP", "", tls),
        flags.boolean("autoMemLimitEnabled", False, go),
        flags.number("autoMemLimitRatio", 0, go),
        flags.string("controllerRuntimeMetricsAddress", "", cel),
        flags.boolean("allowHTTPInNamespacedPolicies", False, cel),
        flags.string("httpBlocklist", "", cel),
        flags.string("httpAllowlist", "", cel),
    )


def _secrets(text: str) -> tuple[str, ...]:
    names = parse_list(text)
    for name in names:
        parse_namespace(Key.parse(name).namespace)
    return names


def _helpers(text: str) -> tuple[str, ...]:
    names = parse_list(text)
    if not set(names) <= set(HELPERS):
        raise ValueError(f"choose from {', '.join(HELPERS)}")
    return names


def _interval(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError("it must be above 0")
    return seconds
