"""The folders as one package: what is shipped, and the examples in its docstrings."""

import doctest
import tomllib
from importlib import import_module

import pytest

from harness import REPOSITORY

SETUP = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"]

# Each file of the source, with the package that its folder is.
PACKAGE_OF = {
    path: ".".join([package, *path.parent.relative_to(REPOSITORY / folder).parts])
    for package, folder in SETUP["package-dir"].items()
    for path in sorted((REPOSITORY / folder).rglob("[!.]*"))
    if path.is_file() and "__pycache__" not in path.parts
}
WITH_EXAMPLES = [
    f"{package}.{path.stem}".removesuffix(".__init__")
    for path, package in PACKAGE_OF.items()
    if path.suffix == ".py" and b">>> " in path.read_bytes()
]


def test_the_packages_are_the_folders():
    assert sorted(SETUP["packages"]) == sorted(set(PACKAGE_OF.values()))
    assert [path for path in PACKAGE_OF if not path.with_name("__init__.py").exists()] == []


def test_every_folder_of_modules_is_mapped():
    folders = {path.parent.name for path in REPOSITORY.glob("*/__init__.py")}
    assert folders == set(SETUP["package-dir"].values())


def test_the_package_data_are_the_other_files():
    data = {path: package for path, package in PACKAGE_OF.items() if path.suffix != ".py"}
    shipped = set()
    for package, patterns in SETUP["package-data"].items():
        for pattern in patterns:
            matches = {path for path in data if data[path] == package and path.match(pattern)}
            assert matches, f"{package} has no {pattern}"
            shipped |= matches
    assert shipped == data.keys()


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstrings(module):
    failed, tried = doctest.testmod(import_module(module), verbose=False)
    assert (failed, tried > 0) == (0, True)
