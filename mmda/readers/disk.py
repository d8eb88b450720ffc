"""Finding the files that labels name, whatever the system that wrote them did to case and accents."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmda.errors import InputError
from mmda.files import PathLike
from mmda.images import SUFFIXES


def fold(name: str) -> str:
    """``name`` without differences of case, accent encoding or white space."""
    return ' '.join(unicodedata.normalize('NFC', name).casefold().split())


def stem(path: str) -> str:
    """The folded name of a file, without folder or suffix."""
    return fold(os.path.splitext(os.path.basename(path))[0])


def walk(folder: PathLike, suffixes: tuple[str, ...] = SUFFIXES) -> list[str]:
    """The sorted files with one of ``suffixes`` under ``folder``, through links, without hidden ones."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(('.', '__MACOSX', '@eaDir')))
        found += [os.path.join(parent, n) for n in names if n.lower().endswith(suffixes) and n[0] != '.']
    return sorted(found)


def _refuse_unreadable(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise InputError(f'{error.filename}: {error.strerror}.')


def child(folder: PathLike, *names: str) -> Path | None:
    """The first of ``names`` that ``folder`` holds, in any case."""
    held = {fold(name): name for name in os.listdir(folder)} if os.path.isdir(folder) else {}
    return next((Path(folder, held[fold(name)]) for name in names if fold(name) in held), None)


def locate(names: Sequence[str], roots: Iterable[PathLike]) -> list[str]:
    """The paths of ``names`` under the first of ``roots`` that holds most of a sample of them.

    A name that is not found gives the path at which it was expected.
    """
    listings: dict[str, tuple[set[str], dict[str, str]]] = {}

    def find(root: str, name: str) -> tuple[str, bool]:
        folder, file = os.path.split(os.path.normpath(os.path.join(root, name.replace('\\', '/'))))
        if folder not in listings:
            held = os.listdir(folder or '.') if os.path.isdir(folder or '.') else []
            listings[folder] = set(held), {}
        exact, folded = listings[folder]
        if file not in exact:
            if not folded:
                folded.update((fold(other), other) for other in exact)
            file = folded.get(fold(file), file)
        return os.path.join(folder, file), file in exact

    sample = names[:: len(names) // 50 + 1]
    best = max(map(str, roots), key=lambda root: sum(find(root, name)[1] for name in sample))
    return [find(best, name)[0] for name in names]


class ImagesByStem:
    """Pairs a label file with the image of the same name."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = defaultdict(list)
        for path in paths:
            self._paths[stem(path)].append(path)

    def of(self, label_file: str, named: str = '') -> str:
        """The image whose folders are most like the label file's; of several there, the one ``named``."""
        found = self._paths.get(stem(label_file))
        if not found:
            return os.path.splitext(label_file)[0] + (os.path.splitext(named)[1] or '.jpg')
        if len(found) > 1:
            folders = set(Path(label_file).parent.parts)
            fit = {
                p: (-len(folders ^ set(Path(p).parent.parts)), fold(Path(p).name) == fold(named))
                for p in found
            }
            found = sorted(found, key=fit.__getitem__, reverse=True)
            if fit[found[0]] == fit[found[1]]:
                raise InputError(f'{label_file} could belong to {found[0]} or to {found[1]}. Remove one.')
        return found[0]
