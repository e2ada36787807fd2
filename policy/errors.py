"""How a policy, an expression or a patch fails. No message quotes a value from an object."""


class PolicyError(Exception):
    """A foreseeable failure. Its message names the cause, so a traceback adds nothing."""


class LimitExceeded(PolicyError):
    """The input goes past one of the limits. Trying again will not help."""


class UnknownKey(PolicyError):
    """A plain path in an expression names a key that its map lacks."""
