# Compares opprof's totals for ten public traces from real GPUs with plain sums over their JSON. The
# first argument is the folder that holds the traces, which CONTRIBUTING.md lists. Others go to pytest.

folder=$(cd "$called_from" && realpath -e "${1:-}" 2>/dev/null) ||
  fail "name the folder that holds the traces. CONTRIBUTING.md says where they are published"
shift
install '.[dev]'
mapfile -t tests < <(grep -rl --include='test_*.py' needs_public_traces tests)
OPPROF_TEST_TRACES=$folder pytest "${tests[@]}" "$@"
