# Runs NumPy's own ufunc tests, and libraries that build on NumPy, with and without opprof, and
# compares the results. Then runs the adapter's tests. Each argument is a release to check in an
# environment of its own, as "numpy==1.26.4", "numpy" for the newest, or "numpy numba scipy pandas".
# CHECK_PYTHON names the Python for those. With no argument, the NumPy in .venv is checked.

install '.[dev]'

if [ $# = 0 ]; then
  run_tool numpy "$PWD/.venv/bin/python"
fi
for requirements; do
  environment=$(mktemp -d)
  trap 'rm -r "$environment"' EXIT
  "${CHECK_PYTHON:-python}" -m venv "$environment"
  read -ra packages <<<"$requirements"
  "$environment/bin/pip" install --quiet --only-binary :all: "${packages[@]}" pytest hypothesis
  run_tool numpy "$environment/bin/python"
  rm -r "$environment"
  trap - EXIT
done
