# On Debian for x86-64: builds opprof for aarch64, and runs the tests that start no other Python
# under qemu. Arguments go to pytest instead.

export CXX=aarch64-linux-gnu-g++
for tool in "$CXX" qemu-aarch64; do
  command -v "$tool" >/dev/null || fail "$tool is missing: apt install g++-aarch64-linux-gnu qemu-user"
done
create_environment
pip install --quiet 'cmake>=3.26'

root=$PWD/build/aarch64
if [ ! -e "$root/ready" ]; then
  mkdir -p "$root"/{lists,archives}/partial && touch "$root/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o Dir::State::Lists="$root/lists" -o Dir::State::status="$root/status" -o Dir::Cache="$root")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends --yes python3 libpython3-dev libstdc++6
  for package in "$root"/archives/*.deb; do dpkg -x "$package" "$root/system"; done
  version=$(readlink "$root/system/usr/bin/python3")
  mapfile -t headers < <(grep -o 'nvidia-cuda-[a-z]*==[0-9.]*' pyproject.toml | sort -u)
  pip install --quiet --no-compile --no-warn-conflicts --target "$root/site" --only-binary=:all: --python-version "${version#python}" \
    --platform=manylinux{_2_28,_2_25,2014}_aarch64 "${headers[@]}" \
    hypothesis numpy nvidia-ml-py protobuf psutil pyte pytest pytest-timeout textual
  touch "$root/ready"
fi

export PYTHONPATH=$root/site
printf '#!/bin/sh\nexec qemu-aarch64 -L "%s" "%s/usr/bin/python3" "$@"\n' "$root/system"{,} >"$root/python"
chmod +x "$root/python"
cmake -S . -B "$root/build" -DCMAKE_BUILD_TYPE=Release -DOPPROF_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DPython_INCLUDE_DIR="$(echo "$root"/system/usr/include/python3.*)" \
  --log-level=WARNING \
  -DPython_EXECUTABLE="$root/python" -DCMAKE_CXX_FLAGS="-idirafter $root/system/usr/include"
cmake --build "$root/build" --parallel "$(nproc)" >/dev/null
rm -rf "$root/site/opprof" && cp -rL src/opprof "$root/site"
cmake --install "$root/build" --prefix "$root/site" >/dev/null

[ $# -gt 0 ] || set -- tests/unit/test_properties.py
exec "$root/python" -m pytest -q "$@"
