# Sourced by the other scripts. Moves to the checkout, and offers `install`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Modules are compiled once, when they are first imported. Doing all of the frameworks' at installation
# takes over a minute, and doing opprof's at each start takes most of a second.
unset PYTHONDONTWRITEBYTECODE

# install REQUIREMENT: builds opprof into .venv, and puts that first on PATH.
# The build is skipped while nothing that goes into it has changed.
install() {
  create_environment

  local inputs stamp=.venv/opprof-inputs
  inputs=$({
    echo "$PWD"
    find instrument sampler tui src -name '*.py' | sort
    cat pyproject.toml CMakeLists.txt instrument/{*layout,frameworks}.py
    find instrument -name '*.cpp' -o -name '*.[hS]' | sort | xargs cat
  } | cksum)
  # The dev extra includes every other requirement.
  if ! grep -qsxF -e "$inputs $1" -e "$inputs .[dev]" "$stamp"; then
    echo "Installing opprof into .venv ..." >&2
    python -m pip install --quiet --no-compile --editable "$1" >&2
    echo "$inputs $1" >"$stamp"
  fi
}

create_environment() {
  local python=${PYTHON:-python3}
  command -v "${CXX:-g++}" >/dev/null || fail "g++ is missing. On Debian: apt install g++"
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "Python 3.10 or newer is needed. Name one with PYTHON=/path/to/python"
  if [ ! -x .venv/bin/pip ]; then
    "$python" -m venv .venv || fail "venv is missing. On Debian: apt install python3-venv python3-dev"
  fi
  export PATH="$PWD/.venv/bin:$PATH"
}

# run_tool NAME [ARGUMENT...]: runs a package of scripts/tools.
run_tool() {
  PYTHONPATH="$PWD/scripts:$PWD" python -m "tools.$1" "${@:2}"
}

fail() {
  echo "$0: $1" >&2
  exit 2
}
