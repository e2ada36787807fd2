"""What a stage reports, in kapp-controller's words."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from ..machinery import KubeloopError, Stopped
from .programs import CANCELED, Outcome

SEE_USEFUL_MESSAGE = "Error (see .status.usefulErrorMessage for details)"
# A status holds up to eight such texts, and etcd takes 1.5 MiB for the whole object.
_LONGEST_TEXT = 128 << 10


class DeliveryError(KubeloopError):
    """Something outside a program is wrong. The message is fit for a status."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One stage's block of a status. `error` is `<prefix>: <cause>`, or empty on success."""

    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    error: str = ""

    @property
    def ok(self) -> bool:
        return not self.error

    @property
    def useful_message(self) -> str:
        """For `status.usefulErrorMessage`. Empty on success."""
        return self.error and (self.stderr or self.error)

    @classmethod
    def of(cls, outcome: Outcome, prefix: str, *, tidy: Callable[[str], str] = str) -> Self:
        """Report a program's run. Its output goes through `tidy`."""
        cause = outcome.error
        if not cause and outcome.exit_code:
            code = outcome.exit_code
            cause = SEE_USEFUL_MESSAGE if code == 1 else f"exit status {code}"
        return cls(
            stdout=status_text(outcome.stdout, tidy),
            stderr=status_text(outcome.stderr, tidy),
            exit_code=outcome.exit_code,
            error=cause and f"{prefix}: {cause}",
        )

    @classmethod
    def failure(cls, error: Exception | str) -> Self:
        """Report a failure outside a program."""
        return cls(exit_code=-1, error=clip(str(error)))

    @classmethod
    def like_a_program(cls, error: Exception, prefix: str) -> Self:
        """Report a failure of work that upstream leaves to a program, as that program would."""
        return cls.of(Outcome(stderr=str(error).encode(errors="replace"), exit_code=1), prefix)


def status_text(output: bytes, tidy: Callable[[str], str] = str) -> str:
    """Decode `output`, and drop its middle if it is too long for a status."""
    data = tidy(output.decode(errors="replace")).encode()
    if len(data) > _LONGEST_TEXT:
        half, left_out = _LONGEST_TEXT // 2, len(data) - _LONGEST_TEXT
        data = b"%s\n... %d bytes left out ...\n%s" % (data[:half], left_out, data[-half:])
    return data.decode(errors="ignore")


def clip(text: str) -> str:
    """As `status_text`, for what is text already."""
    return status_text(text.encode(errors="replace"))


@contextlib.contextmanager
def during(activity: str) -> Iterator[None]:
    """Turn any foreseeable failure into a DeliveryError that begins with `activity`."""
    try:
        yield
    except Stopped as error:
        raise DeliveryError(f"{activity}: {CANCELED}") from error
    except (KubeloopError, OSError) as error:
        raise DeliveryError(f"{activity}: {error}") from error
    except RecursionError:
        raise DeliveryError(f"{activity}: a path or a name has too many levels") from None
