#include "hooks/got.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "module_parts.h"

namespace opprof {
namespace {

uintptr_t page_size() { return static_cast<uintptr_t>(sysconf(_SC_PAGESIZE)); }

uintptr_t page_of(uintptr_t address) { return address & ~(page_size() - 1); }

// The loader makes the whole pages of a RELRO area read-only, and leaves a last partial one alone.
int protects_slot(dl_phdr_info* library, size_t, void* slot) {
  const auto address = reinterpret_cast<uintptr_t>(slot);
  for (int index = 0; index < library->dlpi_phnum; ++index) {
    const auto& area = library->dlpi_phdr[index];
    if (area.p_type != PT_GNU_RELRO) continue;
    const uintptr_t start = library->dlpi_addr + area.p_vaddr;
    if (page_of(start) <= address && address < page_of(start + area.p_memsz)) return 1;
  }
  return 0;
}

// A page that cannot be locked again stays writable, which harms nothing.
PyObject* py_set_writable(PyObject*, PyObject* arguments) {
  uintptr_t page;
  int writable;
  if (!PyArg_ParseTuple(arguments, "kp", &page, &writable)) return nullptr;
  const int access = PROT_READ | (writable ? PROT_WRITE : 0);
  if (mprotect(reinterpret_cast<void*>(page), page_size(), access) != 0 && writable) {
    return PyErr_SetFromErrno(PyExc_OSError);
  }
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {{"set_writable", py_set_writable, METH_VARARGS, nullptr}, {}};

const NativePart part{"pages", functions};

}  // namespace

bool is_read_only(const void** slot) { return dl_iterate_phdr(protects_slot, slot) != 0; }

}  // namespace opprof
