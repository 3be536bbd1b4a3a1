"""Failures that the user can mend. The commands print their message, with no traceback."""

from collections.abc import Collection, Iterable, Mapping
from itertools import islice

MOST_LISTED = 20


class AsrkitError(Exception):
    """Its message names the file, the cause and, where there is one, the remedy."""


def name_some(names: Collection[str]) -> str:
    listed = ", ".join(islice(names, MOST_LISTED))
    return listed if len(names) <= MOST_LISTED else f"{listed} and {len(names) - MOST_LISTED} more"


def name_with_reasons(reasons: Mapping[str, str]) -> str:
    return name_some([f"{name} ({reason})" for name, reason in reasons.items()])


def raise_problems(problems: Iterable[str]) -> None:
    """Report all problems in one error, so that they can be mended in one pass."""
    found = list(problems)
    if len(found) == 1:
        raise AsrkitError(found[0])
    if found:
        more = [f"and {len(found) - MOST_LISTED} more"] if len(found) > MOST_LISTED else []
        raise AsrkitError("\n  ".join([f"{len(found)} problems:", *found[:MOST_LISTED], *more]))
