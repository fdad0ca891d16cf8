# Runs tests of the native code under sanitizers, and fails on any report, from any child process.
#
#   scripts/check sanitizers address [PYTEST ARGS]   ASan and UBSan
#   scripts/check sanitizers greenlets [PYTEST ARGS] the same for greenlets, without stack checks
#   scripts/check sanitizers thread [PYTEST ARGS]    TSan

# greenlet copies the C stack, red zones included, which ASan would report.
with_greenlets="greenlet or gevent or (test_generators and tally)"
chosen="not ($with_greenlets)"

case ${1:-} in
  address) flags=address,undefined runtime=libasan.so tests=(tests/integration/{agent,adapters}) ;;
  greenlets)
    flags="address,undefined --param=asan-stack=0" runtime=libasan.so chosen=$with_greenlets
    tests=(tests/integration/{agent,adapters})
    ;;
  thread) flags=thread runtime=libtsan.so chosen=test tests=(tests/integration/agent/test_{races,steps,limits}.py) ;;
  *) fail "name a sanitizer: address, greenlets or thread" ;;
esac
root=$PWD/build/$1
shift
create_environment
python -c 'import nvidia.cu13' 2>/dev/null || install '.[dev]'
pip install --quiet 'cmake>=3.26'

# An environment that borrows the packages of .venv, but has an opprof of its own.
python -m venv --without-pip "$root/venv"
packages=$(echo "$root"/venv/lib/*/site-packages)
python -c 'import sys; print(*(p for p in sys.path if p.endswith("site-packages")), sep="\n")' \
  >"$packages/borrowed.pth"
cmake -S . -B "$root/build" -DCMAKE_BUILD_TYPE=RelWithDebInfo --log-level=WARNING \
  -DPython_EXECUTABLE="$PWD/.venv/bin/python" -DCMAKE_CXX_FLAGS="-fsanitize=$flags -Wno-tsan" >/dev/null
cmake --build "$root/build" --parallel "$(nproc)" >/dev/null
rm -rf "$packages/opprof" "$root"/report.* && cp -rL src/opprof "$packages"
cmake --install "$root/build" --prefix "$packages" >/dev/null

# Python frees little at exit. The frameworks' own threads are not built for TSan, so it ignores them.
export ASAN_OPTIONS=log_path=$root/report:detect_leaks=0:alloc_dealloc_mismatch=0:handle_segv=0
ASAN_OPTIONS+=:allocator_may_return_null=1
export UBSAN_OPTIONS=log_path=$root/report:print_stacktrace=1
export TSAN_OPTIONS=log_path=$root/report:ignore_noninstrumented_modules=1:die_after_fork=0:exitcode=0
preload="$(g++ -print-file-name=$runtime) $(g++ -print-file-name=libstdc++.so)"
# Through a sanitizer's dlopen, Paddle does not find the libraries that it brings.
export LD_LIBRARY_PATH=$(echo "$PWD"/.venv/lib/*/site-packages/paddle/libs)

# The sanitizers' own memory would fail the tests of ours, and of `ulimit -v`. A wrong layout is
# meant to read wild addresses, and glibc's heap checks take the sanitizer's place.
left_out="64_mb or 60000 or wrong_frame_layout or heap_checks"
left_out+=" or limit_on_memory or recorded_on_request or limits_itself"
[ $# -gt 0 ] || set -- "${tests[@]}" -k "($chosen) and not ($left_out)"
status=0
LD_PRELOAD=$preload setarch -R "$root/venv/bin/python" -m pytest -q "$@" || status=$?
# One test asks torch for that much.
! cat "$root"/report.* 2>/dev/null | grep -v "failed to allocate 0x4000000000000000" ||
  fail "a sanitizer has reported the above"
exit $status
