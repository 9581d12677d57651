"""Run the commands that `biocv doctor` proposes, then install what R-package/ is checked with."""

import importlib
import subprocess
import sys

import r_bridge

CRAN_PACKAGES = ["jsonlite", "knitr", "markdown", "processx", "SeuratObject", "testthat", "withr"]

attempted_commands: set[str] = set()
while not (diagnosis := r_bridge.diagnose()).ok:
    if (
        diagnosis.requires_other_python
        or not diagnosis.commands
        or (command := diagnosis.commands[0]) in attempted_commands
    ):
        sys.exit(str(diagnosis))
    print(command, flush=True)
    subprocess.run(command, shell=True, check=False)  # the next diagnosis detects a failure
    attempted_commands.add(command)
    importlib.invalidate_caches()
print(diagnosis)


# Of the sources of packages, only Debian has Bioconductor's. Elsewhere its tests are skipped.
command = r_bridge.build_install_command(diagnosis.program, CRAN_PACKAGES)
packages = CRAN_PACKAGES + (["SingleCellExperiment"] if "apt-get" in command else [])
find_missing = "function(names) setdiff(unlist(names), .packages(all.available = TRUE))"
if missing_packages := r_bridge.run(find_missing, packages).tolist():
    command = r_bridge.build_install_command(diagnosis.program, missing_packages)
    print(command, flush=True)
    sys.exit(subprocess.run(command, shell=True, check=False).returncode)
