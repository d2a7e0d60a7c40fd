#!/bin/sh
# Usage: make-venv.sh PYTHON DIR. Makes a virtual environment with pip in it, without root.
set -eu
python=$1
venv=$2

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
    echo "gpuweave needs Python 3.11 or later: run make PYTHON=/path/to/python3.11" >&2
    exit 1
}
if "$python" -c 'import ensurepip' 2>/dev/null; then
    exec "$python" -m venv "$venv"
fi

# Debian and Ubuntu ship Python without ensurepip, but their pip wheel unpacks anywhere.
"$python" -m venv --without-pip "$venv"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$scratch/cache"
(
    cd "$scratch"
    set -- -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache"
    apt-get "$@" update
    apt-get "$@" download python3-pip-whl
    dpkg -x python3-pip-whl_*.deb unpacked
)
wheel=$(echo "$scratch"/unpacked/usr/share/python-wheels/pip-*.whl)
"$venv/bin/python" "$wheel/pip" install --quiet --no-index "$wheel"
