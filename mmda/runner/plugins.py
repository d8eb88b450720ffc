"""Methods that live in the user's own files."""

import hashlib
import os
import sys
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from types import ModuleType

from mmda.errors import InputError
from mmda.files import PathLike
from mmda.models.method import registered_methods


def import_plugins(files: Iterable[PathLike]) -> list[str]:
    """Run each Python file, once per process. Returns the types of the methods that they register."""
    modules = []
    for file in files:
        modules.append(
            name := 'mmda_plugin_' + hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:12]
        )
        if name in sys.modules:
            continue
        sys.modules[name] = module = ModuleType(name)
        module.__file__ = os.fspath(file)
        try:
            SourceFileLoader(name, module.__file__).exec_module(module)
        except Exception as error:  # the user's program can fail in any way
            del sys.modules[name]
            raise InputError(f'{file} could not be imported: {type(error).__name__}: {error}') from error
    return [name for name, cls in registered_methods().items() if cls.__module__ in modules]
