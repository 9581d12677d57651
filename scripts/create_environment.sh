#!/bin/sh
# Usage: create_environment.sh DIRECTORY
# Create a virtual environment with the Python of .python-version, and put uv in its bin/.
set -u
environment=$1
version=$(cat .python-version)
bootstrap_directory=$(mktemp -d)
trap 'rm -rf "$bootstrap_directory"' EXIT
conda=$(command -v micromamba || command -v mamba || command -v conda)

create_conda_environment() {
  [ -n "$conda" ] && "$conda" create --yes --quiet --override-channels -c conda-forge --prefix "$@"
}

# uv runs on any Python, so whichever is first on PATH can install it.
install_uv() {
  python3 -m pip install --quiet --target "$bootstrap_directory" uv \
    || { python3 -m venv "$bootstrap_directory" && "$bootstrap_directory/bin/pip" install --quiet uv; }
}

if ! uv=$(command -v uv); then
  uv=$bootstrap_directory/bin/uv
  install_uv >/dev/null 2>&1
fi

# uv finds the interpreter or downloads it. conda is for networks that block the download.
if "$uv" venv --quiet --clear --python "$version" "$environment" 2>/dev/null; then
  cp "$uv" "$environment/bin/uv"
elif ! create_conda_environment "$PWD/$environment" "python=$version" pip uv; then
  echo "Install Python $version and uv (https://docs.astral.sh/uv/), then run make again." >&2
  exit 1
fi
