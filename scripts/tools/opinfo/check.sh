# Runs the CPU samples of every OpInfo in torch.testing with and without opprof, and compares the
# results bit for bit. Arguments are options for `opprof record`. TORCH=2.5.1 tries that version.

create_environment
python -c 'import opprof, torch' 2>/dev/null || install '.[dev]'
python=$PWD/.venv/bin/python
if [ -n "${TORCH:-}" ]; then
  python -m venv "build/torch-$TORCH"
  python=$PWD/build/torch-$TORCH/bin/python
fi
"$python" -m pip install --quiet expecttest numpy packaging ${TORCH:+"torch==$TORCH"}
# Some samples come in the order of a set.
PYTHONHASHSEED=0 run_tool opinfo "$python" "$@"
