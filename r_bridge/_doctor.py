"""Diagnose the installation of R, rpy2 and the R packages, and build the commands that fix it."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, distributions, version
from importlib.util import find_spec
from pathlib import Path

from r_bridge._errors import RError
from r_bridge._session import find_r, run

R_PACKAGES = ("cluster", "clue", "fpc", "lpSolve")
BIOCONDUCTOR_PACKAGES = ("SingleCellExperiment",)
MIN_R_FOR_RPY2_36 = (4, 5)  # with an older R it fails with "undefined symbol: R_getVar"
# PyPI splits rpy2 3.6 into three distributions; 3.5 has only the first.
RPY2_DISTRIBUTIONS = ("rpy2", "rpy2-rinterface", "rpy2-robjects")
CONDA_R_AND_RPY2 = ("r-base=4.5", "rpy2")  # conda-forge has no rpy2 for R 4.6
TIMEOUT_SECONDS = 120

CONDA_INCOMPATIBILITY = (
    "PyPI's rpy2 fails with conda-forge's R (CXXABI_1.3.15 not found), so both must come from "
    "conda-forge, in one environment."
)

# Run without rpy2, so that it works when rpy2 is broken. A package is installed if it loads.
VERSION_QUERY = """
cat("\\nfound R", format(getRversion()), "\\n")
for (p in commandArgs(TRUE))
  if (requireNamespace(p, quietly = TRUE)) cat("found", p, getNamespaceVersion(p), "\\n")
"""

#: The `problems` and the `commands` of a `Diagnosis`.
type Remedy = tuple[list[str], list[str]]


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The state of the R installation. Its string form is the output of `biocv doctor`.

    Attributes
    ----------
    program
        The R executable in use, or None.
    versions
        The version of R, rpy2 and each R package; None for one that is missing.
    problems
        Descriptions of the problems found.
    commands
        Shell commands that fix them, in execution order.
    requires_other_python
        Whether `commands` set up another Python environment, from which biocv must then be run.
    """

    program: Path | None
    versions: dict[str, str | None]
    problems: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    requires_other_python: bool = False

    @property
    def ok(self) -> bool:
        """Whether R can be called through rpy2 and has every required package."""
        return not self.problems

    def __repr__(self) -> str:
        paths = {"R": self.program, "rpy2": sys.executable}
        lines = [
            f"{name:8} {version_text or 'not found':10} {paths.get(name) or ''}".rstrip()
            for name, version_text in self.versions.items()
        ]
        lines += ["", *(self.problems or ["R answers, and has every package that biocv uses."])]
        if self.commands:
            lines += ["To fix this, run:", *(f"    {command}" for command in self.commands)]
        return "\n".join(lines)


def diagnose() -> Diagnosis:
    """Locate R, rpy2 and the R packages, and test one call to R.

    Returns
    -------
    Diagnosis
        The installed `versions`, any `problems`, and the `commands` that fix them.
    """
    executable = find_r()
    r_versions = _query_r_versions(executable) if executable else {}
    rpy2_version = _get_rpy2_version()
    versions = {"R": r_versions.get("R"), "rpy2": rpy2_version}
    versions |= {package: r_versions.get(package) for package in R_PACKAGES}
    if executable is None or "R" not in r_versions:
        return Diagnosis(executable, versions, *_build_r_remedy(executable))

    problems, commands, requires_other_python = [], [], False
    if rpy2_problem := _find_rpy2_problem(rpy2_version, r_versions["R"]):
        r_prefix = _find_conda_prefix(executable)
        if r_prefix is None:
            problems = [rpy2_problem]
            commands = [_build_pip_rpy2_command(r_versions["R"], rpy2_version is not None)]
        else:
            requires_other_python = r_prefix != Path(sys.prefix).resolve()
            explanations, commands = (
                _build_other_environment_remedy(r_prefix)
                if requires_other_python
                else _build_conda_remedy(r_prefix)
            )
            problems = [rpy2_problem, *explanations]
    if missing := [package for package in R_PACKAGES if package not in r_versions]:
        problems.append(f"R lacks {', '.join(missing)}, so some quantities cannot be checked.")
        commands.append(build_install_command(executable, missing))
    return Diagnosis(executable, versions, problems, commands, requires_other_python)


def _query_r_versions(executable: Path) -> dict[str, str]:
    """Return the versions of R and its installed `R_PACKAGES`; empty if R does not start."""
    command = [str(executable), "--no-echo", "--no-save", "--no-restore", "--args", *R_PACKAGES]
    try:
        process = subprocess.run(
            command, input=VERSION_QUERY.encode(), capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except OSError, subprocess.TimeoutExpired:
        return {}
    lines = map(str.split, process.stdout.decode(errors="replace").splitlines())
    return {words[1]: words[2] for words in lines if len(words) == 3 and words[0] == "found"}


def _get_rpy2_version() -> str | None:
    try:
        return version("rpy2")
    except PackageNotFoundError:
        return None


def _list_pypi_rpy2_distributions() -> list[str]:
    """List the rpy2 distributions whose INSTALLER file names a tool other than conda."""
    return [
        name
        for name in RPY2_DISTRIBUTIONS
        if any(
            (distribution.read_text("INSTALLER") or "conda").strip() != "conda"
            for distribution in distributions(name=name)
        )
    ]


def _find_rpy2_problem(rpy2_version: str | None, r_version: str) -> str | None:
    if rpy2_version is None:
        return "rpy2 is not installed for this Python."
    try:
        run("function() NULL", timeout=TIMEOUT_SECONDS)
    except RError as error:
        first_line = str(error).splitlines()[0]
        return f"rpy2 {rpy2_version} does not work with R {r_version}. {first_line}"
    return None


def _is_conda_prefix(prefix: Path) -> bool:
    return (prefix / "conda-meta").is_dir()


def _find_conda_prefix(executable: Path) -> Path | None:
    """Return the innermost conda environment that contains `executable`, following symlinks."""
    return next(filter(_is_conda_prefix, executable.resolve().parents), None)


def _build_r_remedy(executable: Path | None) -> Remedy:
    """Build the remedy for an R that is absent (`executable` is None) or does not start."""
    if executable is None and os.environ.get("R_HOME"):
        return [f"R_HOME is {os.environ['R_HOME']}, which contains no R."], ["unset R_HOME"]
    problem = "R is not installed, or not on PATH." if executable is None else "R does not start."
    if _is_conda_prefix(prefix := Path(sys.prefix)):
        conda_packages = (f"r-{package.lower()}" for package in R_PACKAGES)
        explanations, commands = _build_conda_remedy(prefix, *conda_packages)
        return [problem, *explanations], commands
    next_step = "Once R is installed, `biocv doctor` names the compatible rpy2 version."
    if shutil.which("apt-get"):
        debian_packages = (f"r-cran-{package.lower()}" for package in R_PACKAGES)
        return [problem, next_step], [_build_apt_command("r-base-core", *debian_packages)]
    if shutil.which("brew"):
        return [problem, next_step], ["brew install r"]
    return [problem, "Download it from https://www.r-project.org.", next_step], []


def _build_conda_remedy(prefix: Path, *extra_packages: str) -> Remedy:
    """Install R and rpy2 in this Python's conda environment, replacing an rpy2 from PyPI."""
    # conda skips a package that it has a record of, even if pip replaced or removed its files.
    options = ["--force-reinstall"] if any(prefix.glob("conda-meta/rpy2-*.json")) else []
    install = _build_conda_command(prefix, *options, *CONDA_R_AND_RPY2, *extra_packages)
    if not (pypi_distributions := _list_pypi_rpy2_distributions()):
        return [], [install]
    uninstall = shlex.join([*_build_pip_arguments("uninstall"), *pypi_distributions])
    return [f"This rpy2 is from PyPI. {CONDA_INCOMPATIBILITY}"], [uninstall, install]


def _build_other_environment_remedy(r_prefix: Path) -> Remedy:
    """Install Python and rpy2 in R's conda environment, `r_prefix`, which this Python is not in."""
    explanations = [
        f"R is in the conda environment {r_prefix}, but this Python is in {sys.prefix}.",
        CONDA_INCOMPATIBILITY,
        f"After the commands below, install biocv in {r_prefix} and run it from there.",
        "To keep this Python instead, install R without conda and set R_HOME to it.",
    ]
    python = f"python={sys.version_info.major}.{sys.version_info.minor}"
    # This can change the Python version of that environment, so conda must prompt first.
    command = _build_conda_command(r_prefix, python, "pip", *CONDA_R_AND_RPY2, prompt=True)
    return explanations, [command]


def _build_pip_arguments(subcommand: str) -> list[str]:
    """Return a non-interactive pip command for this Python, through uv if pip is absent."""
    if find_spec("pip") is None:
        return ["uv", "pip", subcommand, "--python", sys.executable]
    return [sys.executable, "-m", "pip", subcommand, *(["-y"] if subcommand == "uninstall" else [])]


def _build_pip_rpy2_command(r_version: str, reinstall: bool) -> str:
    supports_rpy2_36 = tuple(map(int, r_version.split(".")[:2])) >= MIN_R_FOR_RPY2_36
    requirement = "rpy2>=3.6" if supports_rpy2_36 else "rpy2<3.6"
    # A cached build may be for another R. ABI mode needs no compiler and none of R's headers.
    options = ["--force-reinstall", "--no-cache-dir"] if reinstall else []
    pip_install = _build_pip_arguments("install")
    return shlex.join(["env", "RPY2_CFFI_MODE=ABI", *pip_install, *options, requirement])


def build_install_command(executable: Path, packages: list[str]) -> str:
    """Return the shell command that installs the R `packages` for the R at `executable`.

    Returns
    -------
    str
        A command for conda, apt or R, depending on how that R was installed.
    """
    if prefix := _find_conda_prefix(executable):
        return _build_conda_command(prefix, *(f"r-{package.lower()}" for package in packages))
    is_debian_r = executable.resolve().parent in (Path("/usr/bin"), Path("/usr/lib/R/bin"))
    if is_debian_r and shutil.which("apt-get"):
        return _build_apt_command(
            *(
                f"r-{'bioc' if package in BIOCONDUCTOR_PACKAGES else 'cran'}-{package.lower()}"
                for package in packages
            )
        )
    # A non-interactive R neither creates a personal library nor selects a mirror.
    install = (
        'lib <- strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1]; '
        "dir.create(lib, showWarnings = FALSE, recursive = TRUE); "
        'if ("@CRAN@" %in% getOption("repos")) chooseCRANmirror(ind = 1); '
        "install.packages(commandArgs(TRUE), lib)"
    )
    return shlex.join([str(executable.with_name("Rscript")), "-e", install, *packages])


def _build_conda_command(prefix: Path, *arguments: str, prompt: bool = False) -> str:
    client = next(filter(shutil.which, ("micromamba", "mamba")), "conda")
    install = [client, "install"] if prompt else [client, "install", "-y"]
    return shlex.join([*install, "-p", str(prefix), "-c", "conda-forge", *arguments])


def _build_apt_command(*packages: str) -> str:
    apt = "apt-get" if os.geteuid() == 0 else "sudo apt-get"
    return f"{apt} update && {apt} install -y --no-install-recommends {' '.join(packages)}"
