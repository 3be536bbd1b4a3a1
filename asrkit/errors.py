"""Failures that the user can mend. The commands print their message, with no traceback."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice

MOST_LISTED = 20


class AsrkitError(Exception):
    """Its message names the file, the cause and, where there is one, the remedy."""


class ManyProblemsError(AsrkitError):
    def __init__(self, problems: list[str], most_listed: int | None = MOST_LISTED) -> None:
        super().__init__(problems, most_listed)
        self.problems, self.listed = problems, problems[:most_listed]

    def __str__(self) -> str:
        more = [f"and {unlisted} more"] if (unlisted := len(self.problems) - len(self.listed)) else []
        return "\n  ".join([f"{len(self.problems)} problems:", *self.listed, *more])


def name_some(names: Collection[str]) -> str:
    listed = ", ".join(islice(names, MOST_LISTED))
    return listed if len(names) <= MOST_LISTED else f"{listed} and {len(names) - MOST_LISTED} more"


def name_with_reasons(reasons: Mapping[str, str]) -> str:
    return name_some([f"{name} ({reason})" for name, reason in reasons.items()])


def raise_problems(problems: Iterable[str], most_listed: int | None = MOST_LISTED) -> None:
    """Report all problems in one error, so that they can be mended in one pass."""
    found = list(problems)
    if len(found) == 1:
        raise AsrkitError(found[0])
    if found:
        raise ManyProblemsError(found, most_listed)


@contextmanager
def gathering(problems: list[str]) -> Iterator[None]:
    """Add what stops the block to `problems`, and go on after it."""
    try:
        yield
    except ManyProblemsError as error:
        problems += error.problems
    except AsrkitError as error:
        problems.append(str(error))
    except OSError as error:
        problems.append(f"{error.filename}: {error.strerror}")
