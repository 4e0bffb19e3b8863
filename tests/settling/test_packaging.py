"""What is shipped, and how it imports."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import settlement

ROOT = Path(__file__).parents[2]


def python(code, cwd):
    done = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_the_wheel_holds_both_typed_packages_and_nothing_else(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True)
    (path,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
        (scripts,) = (wheel.read(n) for n in wheel.namelist() if n.endswith("entry_points.txt"))
    packages = ("settlement", "projections")
    modules = {str(f.relative_to(ROOT)) for name in packages for f in (ROOT / name).rglob("*.py")}
    assert shipped >= modules | {f"{name}/py.typed" for name in packages}
    assert {name.partition("/")[0] for name in shipped} == set(packages)
    assert b"settlement = settlement.cli" in scripts


def test_the_lowest_version_allowed_of_each_library_is_the_one_that_is_tested():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = [line for name in extras.keys() - {"dev", "bench"} for line in extras[name]]
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    for wanted in map(Requirement, project["dependencies"] + for_users):
        if wanted.name != "settlement":
            (lowest,) = [bound.version for bound in wanted.specifier if bound.operator == ">="]
            assert f"{wanted.name}=={lowest}" in pins


def test_sqlite_needs_no_extra_and_postgresql_names_its_own(tmp_path):
    code = """
import sys
for absent in "psycopg psycopg_pool sqlalchemy cryptography opentelemetry".split():
    sys.modules[absent] = None
from settlement import *
with Ledger("ledger.db") as ledger:
    print(ledger.publish(ledger.agent("chat").open("k"), "hi").status, ledger.audit.verify().ok)
try:
    Ledger("postgresql://127.0.0.1:1/db")
except MissingExtra as error:
    print(error)
"""
    first, second = python(code, tmp_path).splitlines()
    assert first == "accepted True"
    assert "`postgres` extra" in second


@pytest.mark.parametrize("own", ["projections.py", "projections/__init__.py"])
def test_an_applications_own_projections_is_named_as_the_trouble(tmp_path, own):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).touch()
    said = python("from settlement import Ledger", tmp_path).splitlines()[-1]
    assert said.startswith("ImportError") and str(tmp_path / own) in said


def test_any_projection_can_be_imported_first(tmp_path):
    code = """
import importlib, pkgutil, sys
import projections
for found in list(pkgutil.iter_modules(projections.__path__)):
    for name in [name for name in sys.modules if name.startswith(("settlement", "projections"))]:
        del sys.modules[name]
    importlib.import_module(f"projections.{found.name}")
    from settlement import Result
print(Result.__name__)
"""
    assert python(code, tmp_path) == "Result\n"


def test_every_error_is_exported_under_one_base():
    from settlement.domain import errors

    defined = {
        n: c for n, c in vars(errors).items() if isinstance(c, type) and issubclass(c, Exception)
    }
    assert {name: getattr(settlement, name) for name in defined} == defined
    assert all(issubclass(error, settlement.SettlementError) for error in defined.values())
