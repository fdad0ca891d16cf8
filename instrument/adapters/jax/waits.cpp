// Times a Python thread's waits within jaxlib as an op of their own.
//
// JAX computes in the background, and waits where a result is first used. That may be within
// another framework's op, such as numpy.asarray, whose Self then leaves the wait out.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "core/op_stack.h"
#include "core/recording.h"
#include "module_parts.h"

namespace opprof::jax {
namespace {

// model/keys.py has the same name.
constexpr std::string_view kName = "waiting for a result";

bool is_wait(long number, long operation) {
  const long command = operation & FUTEX_CMD_MASK;
  return number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
}

// XLA's own threads wait for work in the same way.
bool is_python_thread() { return Py_IsInitialized() && PyGILState_GetThisThreadState() != nullptr; }

long system_call(long number, long first, long second, long third, long fourth, long fifth,
                 long sixth) {
  const bool is_timed = is_wait(number, second) && is_recording() && is_python_thread();
  ThreadState* thread = is_timed ? this_thread() : nullptr;
  if (thread == nullptr) return syscall(number, first, second, third, fourth, fifth, sixth);
  const OpKey key = thread->new_op_key();
  if (begin_op(*thread, key, intern_name(kName, Framework::kJax, Span::kOp), OpRole::kContainer)) {
    enter_phase(*thread, Phase::kWait);
  }
  const long result = syscall(number, first, second, third, fourth, fifth, sixth);
  const int error = errno;
  end_op(*thread, key);
  errno = error;
  return result;
}

PyObject* py_hook(PyObject*, PyObject*) { return address_as_int(system_call); }

PyMethodDef functions[] = {{"hook", py_hook, METH_NOARGS, nullptr}, {}};

const NativePart part("jax_waits", functions);

}  // namespace
}  // namespace opprof::jax
