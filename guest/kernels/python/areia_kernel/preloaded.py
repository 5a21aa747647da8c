"""Keeps the zygote's libraries out of sight until a cell imports them.

At that moment a package is revealed if importing it afresh would give the same: the import path
leads to the same files, they are unchanged, so is all that it depends on, and what it did without
is still missing. If not, it is dropped and the import goes ahead as usual. So an upgrade counts
until the first import, as it does in a fresh interpreter.
"""

import contextlib
import ctypes
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import FunctionType, ModuleType

from areia_kernel import libraries


def tree_stamp(path: str) -> int | None:
    """Changes with anything below `path`.

    A sandbox's root is an overlay, where the first write copies up every folder above the file,
    which gives each of them a new change time.
    """
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def _location(spec: ModuleSpec) -> str:
    return next(iter(spec.submodule_search_locations or ()), spec.origin or "")


def _package_of(module_name: str) -> str:
    for part in libraries.SEPARATE_PARTS:
        if f"{module_name}.".startswith(f"{part}."):
            return part
    return module_name.partition(".")[0]


def _referenced_packages(module: ModuleType) -> Iterator[str]:
    for value in vars(module).values():
        if issubclass(type(value), ModuleType):
            yield _package_of(value.__name__)
        elif issubclass(type(value), type | FunctionType):
            yield _package_of(str(value.__module__))


def _detach_pybind11() -> object:
    """Gives later extensions registries of their own, and returns the old ones.

    Otherwise a second matplotlib would be handed the first one's modules and C++ types.
    """
    api = ctypes.pythonapi
    api.PyInterpreterState_Get.restype = api.PyInterpreterState_GetDict.restype = ctypes.c_void_p
    address = api.PyInterpreterState_GetDict(ctypes.c_void_p(api.PyInterpreterState_Get()))
    state = ctypes.cast(address, ctypes.py_object).value
    return [state.pop(key) for key in list(state) if str(key).startswith("__pybind11")]


class _MissRecorder:
    """As the last finder, it learns of the optional packages that a library looks for in vain."""

    def __init__(self) -> None:
        self.misses: defaultdict[str, set[str]] = defaultdict(set)

    def find_spec(self, name: str, path: object, _target: object = None) -> None:
        if path is None:
            frames = traceback.walk_stack(sys._getframe(1))
            callers = (_package_of(frame.f_globals.get("__name__", "")) for frame, _ in frames)
            self.misses[next(each for each in callers if each != "importlib")].add(name)


@dataclass
class Package:
    spec: ModuleSpec
    modules: dict[str, ModuleType] = field(default_factory=dict)
    needs: set[str] = field(default_factory=set)
    misses: set[str] = field(default_factory=set)
    location: str = ""
    tree: int | None = None
    files: dict[str, object] = field(default_factory=dict)
    settings: object = None

    @property
    def name(self) -> str:
        return self.spec.name

    def record(self) -> None:
        self.location = _location(self.spec)
        self.tree = tree_stamp(self.location)
        self.settings = libraries.settings(self.name)
        for module in self.modules.values():
            self.needs.update(_referenced_packages(module))
            if file := vars(module).get("__file__"):
                self.files[file] = libraries.file_stamp(file)

    def is_unchanged(self) -> bool:
        if libraries.settings(self.name) != self.settings:
            return False
        return tree_stamp(self.location) == self.tree or all(
            libraries.file_stamp(file) == stamp for file, stamp in self.files.items()
        )


class _Revealer(SourceFileLoader):
    def __init__(self, owner: "Preloaded", package: Package) -> None:
        super().__init__(package.name, package.spec.origin or package.location)
        self._owner = owner
        self._package = package

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._package.modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._package.spec
        self._owner.reveal(self._package)


class Preloaded:
    """The import hook. Each package is hidden at first, and then revealed or dropped for good."""

    def __init__(self) -> None:
        self._packages: dict[str, Package] = {}
        self._hidden: set[str] = set()
        self._dropped: set[str] = set()
        self._registries: object = None

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Hides the third-party packages that are first imported within the block."""
        visible = {_package_of(name) for name in sys.modules} | sys.stdlib_module_names
        recorder = _MissRecorder()
        sys.meta_path.append(recorder)
        yield
        sys.meta_path.remove(recorder)

        self._sort_into_packages(visible)
        for package in self._packages.values():
            package.record()
            package.needs &= self._packages.keys()
            package.misses = recorder.misses[package.name] - sys.stdlib_module_names
        for package in self._packages.values():
            for name in package.modules:
                del sys.modules[name]
        self._hidden = set(self._packages)
        self._registries = _detach_pybind11()
        sys.meta_path.insert(0, self)

    def _sort_into_packages(self, visible: set[str]) -> None:
        for name, module in sorted(sys.modules.items()):
            root = sys.modules[_package_of(name)]
            spec = getattr(root, "__spec__", None)
            if spec and _package_of(spec.name) not in visible:
                owner = _package_of(spec.name)
                self._packages.setdefault(owner, Package(spec)).modules[name] = module
        for part in self._packages.keys() & libraries.SEPARATE_PARTS:
            parent, _, child = part.rpartition(".")
            delattr(sys.modules[parent], child)

    def find_spec(
        self, name: str, path: Sequence[str] | None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._hidden:
            package = self._packages[name]
            if all(map(self._is_usable, self._with_needs(package))):
                return self._revealing_spec(package)
            self._hidden.remove(name)
            self._dropped.add(name)
            libraries.adapt(name, None)
        elif path and _package_of(name) in self._dropped:
            return self._second_copy_spec(name, path)
        return None

    def reveal(self, wanted: Package) -> None:
        for package in self._with_needs(wanted):
            if package.name in self._hidden:
                libraries.adapt(package.name, package.modules)
                sys.modules.update(package.modules)
                self._hidden.discard(package.name)

    def _with_needs(self, package: Package) -> list[Package]:
        found = {package.name: package}
        pending = [package]
        while pending:
            for name in pending.pop().needs - found.keys():
                found[name] = self._packages[name]
                pending.append(found[name])
        return list(found.values())

    def _is_usable(self, package: Package) -> bool:
        if package.name not in self._hidden:
            return sys.modules.get(package.name) is package.modules[package.name]
        if package.name in sys.modules or not package.is_unchanged():
            return False
        if any(self._resolve(name) is not None for name in package.misses):
            return False
        return "." in package.name or self._resolve(package.name) == package.location

    def _resolve(self, name: str) -> str | None:
        """Where the other finders would get a top-level package from."""
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, None)):
                return _location(spec)
        return None

    def _revealing_spec(self, package: Package) -> ModuleSpec:
        spec = ModuleSpec(package.name, _Revealer(self, package), origin=package.spec.origin)
        spec.submodule_search_locations = package.spec.submodule_search_locations
        spec.has_location = package.spec.has_location
        return spec

    def _second_copy_spec(self, name: str, path: Sequence[str]) -> ModuleSpec | None:
        """dlopen() and Python know a loaded extension by its path, so spell that differently."""
        spec = PathFinder.find_spec(name, path)
        if not spec or not isinstance(spec.loader, ExtensionFileLoader):
            return None
        folder, file = os.path.split(spec.loader.path)
        return spec_from_file_location(name, f"{folder}/./{file}")
