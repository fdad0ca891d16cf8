#include "pauses/gil.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "call_sites/sites.h"
#include "core/recording.h"
#include "hooks/loaded_libraries.h"
#include "module_parts.h"
#include "pauses/collections.h"

// CPython exports this outside its stable ABI.
extern "C" [[gnu::weak]] unsigned long _PyRuntime[];

namespace opprof {
namespace {

// A thread that had the GIL for less is not named as the cause of a wait.
constexpr uint64_t kLongHoldNs = 200'000;

// CPython's struct _gil_runtime_state, from 3.10 to 3.15.
struct Gil {
  unsigned long switch_interval_us;
  PyThreadState* last_holder;
  int is_locked;
  unsigned long switch_count;
  pthread_cond_t released;
  pthread_mutex_t mutex;
  pthread_cond_t switched;
};

struct Wait {
  uint32_t epoch;  // 0 for none
  uint64_t start_ns;
};

struct Hold {
  uint32_t tid;
  BreakdownId site;
  uint64_t end_ns;
};

Gil* gil = nullptr;
Wait waits[1 + kMaxThreads];

// The GIL's mutex guards these.
uint32_t waiter_count = 0;
uint64_t held_since_ns = 0;
Hold last_long_hold;

class KeptErrno {
 public:
  ~KeptErrno() { errno = value_; }

 private:
  const int value_ = errno;
};

PauseKey gil_key() { return {Pause::kGil, intern_pause(Pause::kGil), kNoBreakdown, 0}; }

// The time in which the holder was collecting garbage counts as that.
void add_wait(ThreadState& thread, uint64_t start_ns, uint64_t end_ns) {
  PauseKey key = gil_key();
  if (last_long_hold.end_ns >= start_ns) {
    key.site = last_long_hold.site;
    key.other_tid = last_long_hold.tid;
  }
  const Collection& collection = last_long_collection();
  const uint64_t from_ns = std::max(start_ns, collection.start_ns);
  const uint64_t until_ns = std::min(end_ns, collection.end_ns);
  if (from_ns >= until_ns) return add_pause(thread, key, start_ns, end_ns);
  add_pause(thread, key, start_ns, from_ns);
  add_pause(thread, collection.key, from_ns, until_ns);
  add_pause(thread, key, until_ns, end_ns);
}

// One wait is a series of calls, each for the switch interval at most, until the GIL is free.
int wait_for_release(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline) {
  ThreadState* thread = opprof_thread;
  const uint32_t epoch = load(recording.counting_epoch);
  if (condition != &gil->released || thread == nullptr || epoch == 0) {
    return pthread_cond_timedwait(condition, mutex, deadline);
  }
  const KeptErrno kept;
  Wait& wait = waits[thread->slot];
  if (wait.epoch != epoch) {
    wait = {epoch, begin_wait(*thread)};
    if (waiter_count == 0) held_since_ns = wait.start_ns;
  }
  ++waiter_count;
  const int result = pthread_cond_timedwait(condition, mutex, deadline);
  --waiter_count;
  if (load(gil->is_locked) == 0) {
    wait.epoch = 0;
    if (is_counting(epoch)) add_wait(*thread, wait.start_ns, end_wait(*thread));
  }
  return result;
}

// A thread that is made to give up the GIL first waits until another has taken it.
int wait_for_switch(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  ThreadState* thread = opprof_thread;
  const uint32_t epoch = load(recording.counting_epoch);
  if (condition != &gil->switched || thread == nullptr || epoch == 0) {
    return pthread_cond_wait(condition, mutex);
  }
  const KeptErrno kept;
  const uint64_t start_ns = begin_wait(*thread);
  const int result = pthread_cond_wait(condition, mutex);
  if (is_counting(epoch)) add_pause(*thread, gil_key(), start_ns, end_wait(*thread));
  return result;
}

// The holder notes its own line, since no other thread could read its frames safely.
[[gnu::cold, gnu::noinline]] void note_release() {
  const KeptErrno kept;
  const uint64_t now_ns = monotonic_ns();
  if (now_ns >= held_since_ns + kLongHoldNs && is_counting_now()) {
    last_long_hold = {static_cast<uint32_t>(syscall(SYS_gettid)), site_under_gil(), now_ns};
    note_collection_so_far();
  }
  held_since_ns = now_ns;
}

int signal_condition(pthread_cond_t* condition) {
  if (condition == &gil->released && rarely(waiter_count != 0)) note_release();
  return pthread_cond_signal(condition);
}

// The GIL's place in _PyRuntime differs between versions, so it is found by what it must hold now.
Gil* find_gil(unsigned long switch_interval_us) {
  Dl_info library;
  ElfW(Sym)* symbol = nullptr;
  auto* entry = reinterpret_cast<void**>(&symbol);
  if (_PyRuntime == nullptr || !dladdr1(_PyRuntime, &library, entry, RTLD_DL_SYMENT)) {
    return nullptr;
  }
  const PyThreadState* state = PyThreadState_Get();
  for (size_t at = 0; symbol != nullptr && at + sizeof(Gil) <= symbol->st_size; at += sizeof at) {
    auto* found = reinterpret_cast<Gil*>(reinterpret_cast<uintptr_t>(_PyRuntime) + at);
    if (found->last_holder == state && found->is_locked == 1 &&
        found->switch_interval_us == switch_interval_us) {
      return found;
    }
  }
  return nullptr;
}

bool contains(const dl_phdr_info& library, const void* address) {
  return std::any_of(library.dlpi_phdr, library.dlpi_phdr + library.dlpi_phnum, [&](auto& area) {
    const uintptr_t start = library.dlpi_addr + area.p_vaddr;
    return area.p_type == PT_LOAD && reinterpret_cast<uintptr_t>(address) - start < area.p_memsz;
  });
}

struct Hook {
  const char* name;
  void* function;
  void* replacement;
  uintptr_t* slot = nullptr;
  uintptr_t original = 0;
  int protection = 0;  // kept, since a forked child may find the loader's lock stuck
};

template <typename Function, typename Replacement>
Hook hook_for(const char* name, Function* function, Replacement* replacement) {
  return {name, reinterpret_cast<void*>(function), reinterpret_cast<void*>(replacement)};
}

Hook hooks[] = {
    hook_for("pthread_cond_signal", pthread_cond_signal, signal_condition),
    hook_for("pthread_cond_wait", pthread_cond_wait, wait_for_switch),
    hook_for("pthread_cond_timedwait", pthread_cond_timedwait, wait_for_release),
};

// A slot holds the function, or the stub that will bind it. Otherwise another tool has it.
bool prepare_hook(Hook& hook, const dl_phdr_info& python) {
  hook.slot = find_slot(python, hook.name);
  if (hook.slot == nullptr || contains(python, hook.function)) return false;
  hook.protection = protection_of(hook.slot);
  void* target = reinterpret_cast<void*>(load(*hook.slot));
  return target == hook.function || contains(python, target);
}

// The interpreter is libpython, or the executable where it is linked statically.
bool prepare_hooks(unsigned long switch_interval_us) {
  gil = find_gil(switch_interval_us);
  dl_phdr_info python{};
  for_each_library([&](const dl_phdr_info& library) {
    if (gil != nullptr && contains(library, gil)) python = library;
  });
  return python.dlpi_phdr != nullptr &&
         std::all_of(std::begin(hooks), std::end(hooks),
                     [&](Hook& hook) { return prepare_hook(hook, python); });
}

bool is_in_place(const Hook& hook) {
  return load(*hook.slot) == reinterpret_cast<uintptr_t>(hook.replacement);
}

bool are_hooks_prepared = false;

PyObject* py_switch_on(PyObject*, PyObject* switch_interval_us) {
  if (!are_hooks_prepared) are_hooks_prepared = prepare_hooks(PyLong_AsSize_t(switch_interval_us));
  if (!are_hooks_prepared) Py_RETURN_NONE;
  for (Hook& hook : hooks) {
    if (is_in_place(hook)) continue;
    hook.original = load(*hook.slot);
    const auto replacement = reinterpret_cast<uintptr_t>(hook.replacement);
    replace_word(hook.slot, hook.original, replacement, hook.protection);
  }
  set_measured(Pause::kGil, std::all_of(std::begin(hooks), std::end(hooks), is_in_place));
  Py_RETURN_NONE;
}

PyObject* py_switch_off(PyObject*, PyObject*) {
  if (!are_hooks_prepared) Py_RETURN_NONE;
  for (const Hook& hook : hooks) {
    const auto replacement = reinterpret_cast<uintptr_t>(hook.replacement);
    replace_word(hook.slot, replacement, hook.original, hook.protection);
  }
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"switch_on", py_switch_on, METH_O, nullptr},
    {"switch_off", py_switch_off, METH_NOARGS, nullptr},
    {},
};

const NativePart part("gil", functions);

}  // namespace

void forget_gil_waiters() { waiter_count = 0; }

}  // namespace opprof
