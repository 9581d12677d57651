import runpy
import subprocess
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

import pytest

import r_bridge
from r_bridge import _doctor, _session

GET_R_SCRIPT = Path(__file__).parents[2] / "scripts" / "get_r.py"
CXXABI_ERROR = "libstdc++.so.6: version CXXABI_1.3.15 not found"


def write_executable(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def write_conda_r(prefix):
    """Create a conda environment with a stub R that reports every required package."""
    (prefix / "conda-meta").mkdir(parents=True)
    packages = "; ".join(f"echo found {package} 1.0" for package in _doctor.R_PACKAGES)
    write_executable(prefix / "bin/R", f"echo found R 4.5.2; {packages}")


def write_failing_rpy2(root, installer, error=CXXABI_ERROR, names=("rpy2",)):
    """Create rpy2's metadata, and a stub Python whose R child process exits with `error`."""
    for name in names:
        directory = root / "site-packages" / f"{name.replace('-', '_')}-3.6.9.dist-info"
        directory.mkdir(parents=True)
        (directory / "METADATA").write_text(f"Name: {name}\nVersion: 3.6.9\n")
        (directory / "INSTALLER").write_text(f"{installer}\n")
    write_executable(root / "venv/bin/python", f"echo '{error}' >&2; exit 1")


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty system: Python is in venv/, PATH is bin/, and packages are in site-packages/."""
    r_bridge.stop()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("R_HOME", raising=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/bin/python"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    distributions = partial(metadata.distributions, path=[str(tmp_path / "site-packages")])

    def get_version(name):
        for distribution in distributions(name=name):
            return distribution.version
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(_doctor, "distributions", distributions)
    monkeypatch.setattr(_doctor, "version", get_version)
    monkeypatch.setattr(_doctor, "find_spec", lambda name: True)  # pip
    monkeypatch.setattr(_session, "find_spec", lambda name: next(distributions(name=name), None))
    return tmp_path


@pytest.mark.needs_r
def test_diagnose_reports_versions_of_working_r():
    diagnosis = r_bridge.diagnose()
    assert diagnosis.ok
    assert diagnosis.commands == []
    assert diagnosis.versions["R"] == r_bridge.run("function() format(getRversion())").item()
    assert f"lpSolve  {diagnosis.versions['lpSolve']}" in str(diagnosis)


def test_run_and_diagnose_explain_how_to_install_missing_r(root):
    write_executable(root / "bin/apt-get")
    assert not r_bridge.available()
    with pytest.raises(r_bridge.RUnavailableError, match="biocv doctor"):
        r_bridge.run("sum", 1)
    diagnosis = r_bridge.diagnose()
    assert not diagnosis.ok
    assert "r-base-core r-cran-cluster r-cran-clue r-cran-fpc r-cran-lpsolve" in str(diagnosis)


def test_diagnose_installs_missing_r_with_conda_in_conda_environment(root):
    (root / "venv/conda-meta").mkdir(parents=True)
    (command,) = r_bridge.diagnose().commands
    assert command.startswith(f"conda install -y -p {root}/venv -c conda-forge r-base=4.5 rpy2")


def test_diagnose_removes_pypi_rpy2_before_installing_missing_r_with_conda(root):
    (root / "venv/conda-meta").mkdir(parents=True)
    write_failing_rpy2(root, "pip")
    uninstall, install = r_bridge.diagnose().commands
    assert uninstall.endswith("pip uninstall -y rpy2")
    assert "r-base=4.5 rpy2 r-cluster" in install


@pytest.mark.parametrize(
    ("r_version", "requirement"), [("4.2.2", "'rpy2<3.6'"), ("4.10.0", "'rpy2>=3.6'")]
)
def test_diagnose_installs_compatible_rpy2_and_only_missing_packages(root, r_version, requirement):
    script = f"echo found R {r_version}; echo found cluster 2.1; echo found clue 0.3"
    write_executable(root / "bin/R", script)
    rpy2_command, packages_command = r_bridge.diagnose().commands
    assert rpy2_command.endswith(requirement)
    assert packages_command.endswith("' fpc lpSolve")


@pytest.mark.parametrize("is_conda_python", [False, True])
def test_diagnose_reinstalls_rpy2_that_is_incompatible_with_system_r(root, is_conda_python):
    if is_conda_python:
        (root / "venv/conda-meta").mkdir(parents=True)
    write_executable(root / "bin/R", "echo found R 4.2.2")
    write_failing_rpy2(root, "pip", "undefined symbol: R_getVar")
    diagnosis = r_bridge.diagnose()
    assert "rpy2 3.6.9 does not work with R 4.2.2" in diagnosis.problems[0]
    assert "R_getVar" in diagnosis.problems[0]
    assert diagnosis.commands[0].endswith("--no-cache-dir 'rpy2<3.6'")


def test_diagnose_installs_missing_rpy2_with_conda_in_same_environment(root):
    write_conda_r(root / "venv")
    expected = f"conda install -y -p {root}/venv -c conda-forge r-base=4.5 rpy2"
    assert r_bridge.diagnose().commands == [expected]


@pytest.mark.parametrize("names", [["rpy2"], ["rpy2", "rpy2-rinterface", "rpy2-robjects"]])
def test_diagnose_replaces_pypi_rpy2_in_same_conda_environment(root, names):
    write_conda_r(root / "venv")
    write_failing_rpy2(root, "pip", names=names)
    diagnosis = r_bridge.diagnose()
    assert CXXABI_ERROR in diagnosis.problems[0]
    assert "both must come from conda-forge" in diagnosis.problems[1]
    assert diagnosis.commands == [
        f"{root}/venv/bin/python -m pip uninstall -y {' '.join(names)}",
        f"conda install -y -p {root}/venv -c conda-forge r-base=4.5 rpy2",
    ]
    assert not diagnosis.requires_other_python


def test_diagnose_uninstalls_with_uv_if_pip_is_absent(root, monkeypatch):
    monkeypatch.setattr(_doctor, "find_spec", lambda name: None)
    write_conda_r(root / "venv")
    write_failing_rpy2(root, "uv")
    expected = f"uv pip uninstall --python {root}/venv/bin/python rpy2"
    assert r_bridge.diagnose().commands[0] == expected


@pytest.mark.parametrize(("installer", "uninstall_count"), [("pip", 1), ("conda", 0), (None, 0)])
def test_diagnose_forces_reinstall_if_conda_has_rpy2_record(root, installer, uninstall_count):
    write_conda_r(root / "venv")
    (root / "venv/conda-meta/rpy2-3.6.7-py314r45_0.json").touch()
    if installer is not None:
        write_failing_rpy2(root, installer)
    *uninstalls, install = r_bridge.diagnose().commands
    assert len(uninstalls) == uninstall_count
    assert install.endswith("-c conda-forge --force-reinstall r-base=4.5 rpy2")


@pytest.mark.parametrize("has_rpy2", [False, True])
@pytest.mark.parametrize("layout", ["on_path", "symlink", "nested_environment"])
def test_diagnose_redirects_to_conda_environment_of_r(root, monkeypatch, layout, has_rpy2):
    r_prefix = root / ("venv/envs/r" if layout == "nested_environment" else "conda")
    write_conda_r(r_prefix)
    if layout == "nested_environment":
        (root / "venv/conda-meta").mkdir()
    if layout == "symlink":
        (root / "bin").mkdir()
        (root / "bin/R").symlink_to(r_prefix / "bin/R")
    else:
        monkeypatch.setenv("PATH", str(r_prefix / "bin"))
    if has_rpy2:
        write_failing_rpy2(root, "pip")
    diagnosis = r_bridge.diagnose()
    python = f"python=3.{sys.version_info.minor}"
    assert diagnosis.commands == [
        f"conda install -p {r_prefix} -c conda-forge {python} pip r-base=4.5 rpy2"
    ]
    assert diagnosis.requires_other_python
    assert "CXXABI_1.3.15" in str(diagnosis)
    assert f"install biocv in {r_prefix} and run it from there" in str(diagnosis)


def test_diagnose_accepts_working_rpy2_with_conda_r(root, monkeypatch):
    write_conda_r(root / "conda")
    monkeypatch.setenv("PATH", str(root / "conda/bin"))
    monkeypatch.setattr(_doctor, "version", lambda name: "3.6.9")
    monkeypatch.setattr(_doctor, "run", lambda source, timeout: None)
    assert r_bridge.diagnose().ok


def test_get_r_does_not_modify_other_environment(monkeypatch):
    diagnosis = r_bridge.Diagnosis(None, {}, ["problem"], ["true"], requires_other_python=True)
    commands = []
    monkeypatch.setattr(r_bridge, "diagnose", lambda: diagnosis)
    monkeypatch.setattr(subprocess, "run", lambda command, **options: commands.append(command))
    with pytest.raises(SystemExit, match="problem"):
        runpy.run_path(str(GET_R_SCRIPT))
    assert commands == []


def test_diagnose_unsets_stale_r_home(root, monkeypatch):
    monkeypatch.setenv("R_HOME", str(root / "missing"))
    assert r_bridge.diagnose().commands == ["unset R_HOME"]
