"""Reading text, writing files whole, and caching work done per file."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from platformdirs import user_cache_path

from mmda.errors import DiskFullError, InputError
from mmda.progress import track

PathLike = str | os.PathLike[str]
T = TypeVar('T')

MAX_JSON_BYTES = 4 << 30
MAX_TEXT_BYTES = 64 << 20


def read_bytes(path: PathLike, limit: int) -> bytes:
    """The contents of a file of at most ``limit`` bytes."""
    try:
        if (size := os.path.getsize(path)) > limit:
            raise InputError(
                f'{path}: {size >> 20} MiB is over the limit of {limit >> 20} MiB for this kind of file.'
            )
        with open(path, 'rb') as file:
            return file.read()
    except OSError as error:
        raise InputError(f'{path}: {error.strerror}.') from None


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8 or UTF-16 file, with or without a byte order mark."""
    data = read_bytes(path, limit)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path}: the encoding is not UTF-8 (byte {error.start}); it may be Windows-1252. '
            'Save it as UTF-8.'
        ) from None


def read_json(path: PathLike, shape: type[T], what: str) -> T:
    """A JSON file as the msgspec type ``shape``, which messages call ``what``. Numbers may be quoted."""
    text = read_text(path, MAX_JSON_BYTES)
    try:
        try:
            return msgspec.json.decode(text, type=shape, strict=False)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:  # Python's own parser takes the NaN that Python writes, and names lines
            return msgspec.convert(json.loads(text), shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f'{path} is not {what}: {error}. Correct that entry.') from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid JSON: {error}. It may be cut short; export it again.'
        ) from None


@contextmanager
def written_whole(path: PathLike, keep_suffix: bool = False) -> Iterator[Path]:
    """Yields a temporary name to write to. ``path`` is replaced only once that file is safely on disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f'.{path.name}.{uuid.uuid4().hex[:8]}.part{path.suffix * keep_suffix}')
    try:
        yield temporary
        with temporary.open('rb+') as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFullError(
            f'{path} could not be written: {error.strerror}. Earlier files are intact. Make room and run '
            'again; a training run continues with --resume.'
        ) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write ``text`` whole, as UTF-8."""
    with written_whole(path) as temporary:
        temporary.write_bytes(text.encode())


def write_json(path: PathLike, value: Any, indent: int = 2) -> None:
    """Write ``value`` as UTF-8 JSON; ``indent=-1`` gives one line."""
    with written_whole(path) as temporary:
        temporary.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b'\n')


def cache_folder() -> Path:
    """``$MMDA_CACHE``, or the user's cache folder."""
    return Path(os.environ.get('MMDA_CACHE') or user_cache_path('mmda'))


def stamp(path: str) -> list[int] | None:
    """Numbers that change whenever the file does, or None if it is missing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def cached_map(function: Callable[[str], Any], paths: Sequence[str], key: str, label: str) -> list[Any]:
    """``function(path)`` for each path, on all cores, remembered until that file changes.

    Results are plain JSON values, and None is a failure, which is tried again. They are kept in
    :func:`cache_folder`, never beside the data.
    ``key`` must change whenever ``function`` would give another result for the same file.
    """
    if not paths:
        return []
    paths = [os.path.abspath(path) for path in paths]
    name = hashlib.sha256(os.fsencode(f'{key}\n{os.path.commonpath(paths)}')).hexdigest()[:32]
    store = cache_folder() / f'{name}.json'
    known: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        known = json.loads(store.read_bytes())
    stamps = {path: stamp(path) for path in paths}
    stale = [path for path, now in stamps.items() if path not in known or known[path][0] != now]
    if stale:
        try:
            with ThreadPool(min(os.cpu_count() or 1, 16)) as pool:
                results = track(pool.imap(function, stale, chunksize=4), label, len(stale))
                for result, path in zip(results, stale, strict=True):
                    known[path] = [stamps[path] if result is not None else 'failed', result]
        finally:  # also after Ctrl-C, so that finished work is kept
            with suppress(OSError):
                write_text(store, json.dumps(known))
    return [known[path][1] for path in paths]
