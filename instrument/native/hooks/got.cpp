#include "hooks/got.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/atomics.h"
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

// A page that cannot be made read-only again stays writable, which is harmless.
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

PyObject* py_is_read_only(PyObject*, PyObject* arguments) {
  uintptr_t slot;
  if (!PyArg_ParseTuple(arguments, "k", &slot)) return nullptr;
  return PyBool_FromLong(is_read_only(reinterpret_cast<const void**>(slot)));
}

// The store is atomic, because other threads may be calling through the slot.
PyObject* py_write_slot(PyObject*, PyObject* arguments) {
  uintptr_t slot, function;
  if (!PyArg_ParseTuple(arguments, "kk", &slot, &function)) return nullptr;
  publish(*reinterpret_cast<uintptr_t*>(slot), function);
  Py_RETURN_NONE;
}

PyObject* py_free(PyObject*, PyObject* arguments) {
  uintptr_t memory;
  if (!PyArg_ParseTuple(arguments, "k", &memory)) return nullptr;
  free(reinterpret_cast<void*>(memory));
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"set_writable", py_set_writable, METH_VARARGS, nullptr},
    {"is_read_only", py_is_read_only, METH_VARARGS, nullptr},
    {"write_slot", py_write_slot, METH_VARARGS, nullptr},
    {"free", py_free, METH_VARARGS, nullptr},
    {},
};

const NativePart part("slots", functions);

}  // namespace

bool is_read_only(const void** slot) { return dl_iterate_phdr(protects_slot, slot) != 0; }

}  // namespace opprof
