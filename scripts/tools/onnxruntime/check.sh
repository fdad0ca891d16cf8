# Compares opprof's counts with those of ONNX Runtime's own profiler, node by node, on small models
# and on Xenova/all-MiniLM-L6-v2, which it downloads. Arguments are further releases to try, such as
# 1.20.1 or "newest". Each is installed into an environment of its own.

install '.[dev]'

pythons=(.venv/bin/python)
for release in "$@"; do
  [[ $release =~ ^(newest|[0-9.]+)$ ]] || fail "$release is no release. Give a number, or newest"
  folder=.venv/onnxruntime-$release
  requirements=("onnxruntime==$release")
  case $release in
  newest) requirements=(onnxruntime) ;;
  1.1[0-8] | 1.1[0-8].*) requirements+=("numpy<2") ;;
  esac
  [ -d "$folder" ] || python -m venv "$folder"
  "$folder/bin/pip" install --quiet --upgrade "${requirements[@]}"
  pythons+=("$folder/bin/python")
done
run_tool onnxruntime "${pythons[@]}"
