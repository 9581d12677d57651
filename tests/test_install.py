"""biocv installs from a wheel, an sdist and a git URL, and its demo needs no R and no network.

The demo's first run compiles every kernel, so it runs from the wheel alone. The other two must
install the very same files and packages.
"""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGES = ("biocv", "r_bridge")
# Python imports this at start-up. The log also shows an attempt whose error was caught.
NO_NETWORK = """
import sys
from pathlib import Path

LOG = Path(__file__).with_name("network.log")
LOG.touch()

def block_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        LOG.write_text(f"{event} {arguments}")
        raise OSError("no network")

sys.addaudithook(block_network)
"""


def run_command(*command, cwd, env=None):
    process = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {p.relative_to(directory).as_posix(): p for p in paths if "__pycache__" not in p.parts}


@pytest.fixture(scope="module")
def uv(require):
    program = shutil.which("uv")
    require(program, "uv is not on PATH")
    return program


@pytest.fixture(scope="module")
def source(tmp_path_factory, require):
    """A repository of the working tree, so that its git URL has uncommitted changes too."""
    require((ROOT / ".git").exists(), "this is not a git checkout")
    directory = tmp_path_factory.mktemp("source")
    file_listing = run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in file_listing.stdout.split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    run_command("git", "init", cwd=directory)
    run_command("git", "add", ".", cwd=directory)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run_command("git", *author, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=directory)
    return directory


@pytest.fixture(scope="module")
def built(uv, source, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run_command(
        uv, "build", "--wheel", "--sdist", "--python", sys.executable, "-o", dist, cwd=source
    )
    return {
        "wheel": next(dist.glob("*.whl")),
        "sdist": next(dist.glob("*.tar.gz")),
        "git": f"git+{source.as_uri()}",
    }


def install_requirement(uv, requirement, directory):
    run_command(uv, "venv", "--python", sys.executable, directory, cwd=directory.parent)
    run_command(uv, "pip", "install", "--python", directory, requirement, cwd=directory.parent)
    return directory


def run_biocv(environment, *arguments):
    """Run the installed command with nothing else on PATH, and none of this shell's settings."""
    home = environment.parent / "home"
    home.mkdir(exist_ok=True)
    (home / "sitecustomize.py").write_text(NO_NETWORK)
    env = {"PATH": str(environment / "bin"), "HOME": str(home), "PYTHONPATH": str(home)}
    process = run_command(
        environment / "bin" / "biocv", *arguments, cwd=environment.parent, env=env
    )
    assert (home / "network.log").read_text() == ""
    return process


def read_installation(environment):
    """The bytes of biocv's files, and the names and versions of all packages."""
    (site,) = environment.glob("lib/python*/site-packages")
    package_files = [
        {name: p.read_bytes() for name, p in list_files(site / top).items()} for top in PACKAGES
    ]
    return package_files, sorted(path.name for path in site.glob("*.dist-info"))


def test_wheel_holds_the_packages_the_data_and_the_licences(built, source):
    names = set(zipfile.ZipFile(built["wheel"]).namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    expected = {f"{top}/{name}" for top in PACKAGES for name in list_files(source / top)}
    expected |= {f"biocv/datasets/bundled/{name}" for name in list_files(source / "data")}
    assert names - metadata == expected
    licences = {Path(name).name for name in metadata if "/licenses/" in name}
    assert licences == {"LICENSE", "LICENSE-Artistic-2.0", "LICENSE-GPL-2", "LICENSE-GPL-3"}


def test_sdist_holds_the_licences_and_only_files_of_the_repository(built, source):
    with tarfile.open(built["sdist"]) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"LICENSE", "data/LICENSE-Artistic-2.0", "data/LICENSE-GPL-2"} <= names
    assert names - list_files(source).keys() == {"PKG-INFO"}


def test_every_install_runs_the_demo_without_r_or_network(uv, built, tmp_path):
    # One test, because workers that shared several would each install everything again.
    installed = {
        kind: install_requirement(uv, requirement, tmp_path / kind)
        for kind, requirement in built.items()
    }
    reference = read_installation(installed["wheel"])
    assert not [name for name in reference[1] if name.startswith("rpy2")]
    for kind in ("sdist", "git"):
        assert read_installation(installed[kind]) == reference
        assert "--output" in run_biocv(installed[kind], "demo", "--help").stdout

    process = run_biocv(installed["wheel"], "demo", "-o", "demo")
    assert "Warning" not in process.stderr
    for directory in ("demo", "demo/pbmc_cells", "demo/pbmc_genes"):
        for name in ("report.html", "candidates.csv", "labels.csv", "result.h5ad"):
            assert (tmp_path / directory / name).stat().st_size > 0
