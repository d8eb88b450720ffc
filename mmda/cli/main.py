"""The ``mmda`` command."""

import sys
from collections.abc import Callable, Sequence
from io import TextIOWrapper
from typing import Any

from mmda import apis
from mmda.cli import printing
from mmda.cli.parser import build_parser
from mmda.errors import MmdaError
from mmda.progress import plain


def _parse_values(options: dict[str, str]) -> dict[str, Any]:
    """As MMDetection reads ``--cfg-options``, except that text keeps its spaces."""
    from mmengine import DictAction

    def parse(text: str) -> Any:
        is_list = text.strip('\'"').startswith(('[', '(')) or ',' in text
        return (
            DictAction._parse_iterable(text)
            if is_list
            else DictAction._parse_int_float_bool(text.strip('\'"'))
        )

    try:
        return {key: parse(text) for key, text in options.items()}
    except AssertionError as error:
        raise MmdaError(f'--cfg-options: {error}.') from None


def _run(command: str, arguments: dict[str, Any]) -> None:
    try:
        function = getattr(apis, command)
    except (ImportError, OSError, RuntimeError, AssertionError) as error:
        raise MmdaError(
            f'The install is broken ({" ".join(str(error).split())}). `mmda doctor` gives the repair.'
        ) from None
    arguments.pop('local_rank', None)
    if 'cfg_options' in arguments:
        arguments['cfg_options'] = _parse_values(arguments['cfg_options'])
    getattr(printing, command)(function(**arguments))


def reporting_errors(job: Callable[[], None]) -> int:
    """Run ``job`` and return an exit status. What the user can mend is reported without a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # a class name must not fail in a terminal that cannot show it
        sys.stdout.reconfigure(errors='backslashreplace')
    try:
        job()
    except MmdaError as error:
        message = str(error)
    except OSError as error:
        message = f'{error.filename2 or error.filename}: {error.strerror}.' if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(f'error: {plain(message)}', file=sys.stderr)
    return 1


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    arguments = vars(build_parser().parse_args(argv))
    return reporting_errors(lambda: _run(arguments.pop('command'), arguments))
