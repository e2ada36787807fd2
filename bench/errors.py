"""The failures that the harness foresees. Each message is one line for the user."""


class BenchError(Exception):
    """The run cannot go on."""


class NotInstalled(BenchError):
    """One subject cannot be installed here. The others can still be measured."""


class SubjectFailed(BenchError):
    """One subject crashed, hung or did not do its work, so its figures are void."""
