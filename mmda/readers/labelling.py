"""From a config's ``data`` section to the checked sets of a classification or segmentation run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmda.errors import InputError, did_you_mean
from mmda.readers.classes import MAX_CLASSES, distinct, map_option
from mmda.readers.disk import fold
from mmda.readers.domains import Data, keep_val_apart
from mmda.readers.examples import read_examples
from mmda.readers.segmentation import read_segmented
from mmda.readers.spec import Spec
from mmda.records import Examples


@dataclass(frozen=True)
class ExampleDomains:
    """The data of a run. In each labelled set, ``meanings`` holds only names that are in ``classes``."""

    sets: dict[str, Examples]
    classes: tuple[str, ...]
    caveats: tuple[str, ...]

    def summary(self) -> list[str]:
        """A line per domain, then what was dropped, then the caveats."""
        lines = []
        for domain, own in self.sets.items():
            labels = f'{len(set(own.meanings.values()))} classes' if own.classes else 'no labels read'
            lines.append(f'{domain.capitalize()}: {len(own)} examples, {labels}, from {own.title}')
        lines += [f'Note: {note}' for own in self.sets.values() for note in own.notes]
        return lines + [f'Warning: {caveat}' for caveat in self.caveats]

    def require_usable(self) -> None:
        """Raise if a set has nothing left to learn or score."""
        for own in self.sets.values():
            if not len(own) or (own.classes and not own.meanings):
                raise InputError(f'{own.title} has no example of the classes {", ".join(self.classes[:12])}.')


def read_for(task: str, spec: Spec, labelled: bool) -> Examples:
    """One data set, with the class names that its files use."""
    if task == 'segmentation':
        return read_segmented(spec, labelled)
    return read_examples(spec, labelled, points=task == 'points')


def _renamed(examples: Examples, class_map: Mapping[str, str | None]) -> dict[int, str]:
    mapping = {fold(old): new for old, new in class_map.items()}
    names = {value: mapping.get(fold(name), name) for value, name in examples.meanings.items()}
    return {value: name for value, name in names.items() if name}


def _aligned(examples: Examples, data: Data, classes: tuple[str, ...]) -> Examples:
    """With ``classes``. Another class raises, unless the config lists the classes or the map drops it."""
    known, names = {fold(name): name for name in classes}, _renamed(examples, data.class_map)
    for name in (name for name in names.values() if fold(name) not in known and not data.classes):
        hint = ', give it the same classes.txt' if examples.masks is not None else ''
        raise InputError(
            f"{examples.title} has the class {name!r}, which is not among the model's. "
            f'{did_you_mean(name, classes[:12] if len(classes) > 50 else classes)} '
            f'Rename it with {map_option(name, "NAME")}{hint}, or drop it with {map_option(name, "")}.'
        )
    meanings = {value: known[fold(name)] for value, name in names.items() if fold(name) in known}
    examples = replace(examples, classes=classes, meanings=meanings)
    if examples.values is None:
        return examples
    kept = np.isin(examples.values, list(meanings))
    return examples.noting('examples dropped with their classes', examples.names[~kept]).keep_images(kept)


def load_examples(
    data: Data,
    labelled: Collection[str],
    unlabelled: Collection[str] = (),
    classes: Sequence[str] | None = None,
) -> ExampleDomains:
    """As :func:`mmda.readers.domains.load_domains`."""
    classes = data.classes or classes
    labelled = {*labelled, *(() if classes else ['source'])}
    sets, caveats = {}, []
    for domain in (domain for domain in ('source', 'target', 'val') if domain in (*labelled, *unlabelled)):
        specs = data.specs(domain)
        if len(specs) > 1 or not (specs or domain == 'val'):
            raise InputError(f'{data.task.capitalize()} takes one {domain} data set, not {len(specs)}.')
        for spec in specs:
            examples = read_for(data.task, spec, domain in labelled)
            if spec.images not in (None, len(examples)):
                caveats.append(
                    f'{examples.title} has {len(examples)} images, not the official {spec.images}.'
                )
            # By their pixels: the order of paths would carry the names of class folders into training.
            sets[domain] = examples.keep_images(np.argsort(examples.digests, kind='stable')[: spec.limit])

    if 'source' in labelled and 'val' in labelled:
        held = {fold(name): name for own in sets.values() for name in own.meanings.values()}
        for name in (name for name in data.class_map if fold(name) not in held):
            raise InputError(
                f'The class map names {name!r}, which no data has. {did_you_mean(name, held.values())}'
            )
    classes = tuple(classes or distinct(_renamed(sets['source'], data.class_map).values()))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f'The source has {len(classes)} classes. {data.task.capitalize()} needs 2 to {MAX_CLASSES}.'
        )
    sets = {d: _aligned(own, data, classes) if d in labelled else own for d, own in sets.items()}
    caveats += keep_val_apart(sets)
    return ExampleDomains(sets, classes, tuple(caveats))
