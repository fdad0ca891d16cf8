# Records a local Ray cluster, and compares the counts with what its tasks and actors ran. The
# argument is a release to try, such as 2.61.0; the default is the newest. It needs `unshare` and `ip`.

install '.[dev]'

[[ ${1:-0} =~ ^[0-9.]+$ ]] || fail "$1 is no release. Give a number"
folder=$PWD/.venv/ray-${1:-newest}
[ -d "$folder" ] || python -m pip install --quiet --target "$folder" "ray${1:+==$1}"
run_tool ray "$folder"
