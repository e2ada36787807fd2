"""The errors that every layer shares."""


class KubeloopError(Exception):
    """A foreseeable failure. Its message names the cause, so a traceback adds nothing."""


class Stopped(KubeloopError):
    """A call was cut short because its `Stop` was set. A write may still have landed."""


class WaitTimeout(KubeloopError, TimeoutError):
    """A wait ran out before its condition held."""


def describe(error: BaseException) -> str:
    """Say in one line what went wrong, for logs and status pages."""
    text = " ".join(str(error).split())
    if isinstance(error, KubeloopError) and text:
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
