"""Errors that the user can act on. Commands print them as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class MmdaError(Exception):
    """A failure whose message gives the cause and the remedy."""


class InputError(MmdaError, ValueError):
    """A file, path or setting is wrong."""


class DiskFullError(MmdaError, OSError):
    """A file could not be written whole. The one that it was to replace is unchanged."""


class DivergedError(MmdaError, FloatingPointError):
    """A loss or gradient was not finite. The weights were not updated with it."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the choices when none is near."""
    choices = sorted(choices)
    near = get_close_matches(word, choices, n=1)
    return f'Did you mean {near[0]!r}?' if near else f'Choose from: {", ".join(choices)}.'
