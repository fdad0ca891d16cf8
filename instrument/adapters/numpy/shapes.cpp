#include "adapters/numpy/shapes.h"

#include <iterator>

#include "adapters/numpy/callers.h"
#include "base/items.h"

namespace opprof::numpy {
namespace {

// These mirror the beginnings of PyArray_Descr and PyArrayObject. NumPy's C API has macros that
// read the same fields, so they are the same in versions 1 and 2.
struct Dtype {
  PyObject base;
  PyObject* scalar_type;
  char kind, type, byte_order, flags;
  int number;
};

struct Array {
  PyObject base;
  char* data;
  int dimensions;
  const Py_ssize_t* sizes;
  const Py_ssize_t* strides;
  PyObject* owner;
  const Dtype* dtype;
};

// By NumPy's number for each. It tells long from long long, though both have 64 bits.
constexpr const char* kDtypeNames[] = {
    "bool",    "int8",       "uint8",     "int16",      "uint16",      "int32",
    "uint32",  "int64",      "uint64",    "int64",      "uint64",      "float32",
    "float64", "longdouble", "complex64", "complex128", "clongdouble", "object",
    "bytes",   "str",        "void",      "datetime64", "timedelta64", "float16",
};

void add_array(ShapeText& shape, PyObject* object) {
  const Array& array = *reinterpret_cast<const Array*>(object);
  const auto number = static_cast<size_t>(array.dtype->number);
  shape.add_tensor(number < std::size(kDtypeNames) ? kDtypeNames[number] : "?",
                   static_cast<size_t>(array.dimensions),
                   [&](size_t index) { return static_cast<uint64_t>(array.sizes[index]); });
}

}  // namespace

void add_argument(ShapeText& shape, PyObject* argument) {
  if (is_array(argument)) return add_array(shape, argument);
  const Items items(argument);
  if (items.size() == 0 || !is_array(items[0])) return;
  shape.begin_list();
  for (size_t index = 0; index < items.size(); ++index) {
    if (is_array(items[index])) add_array(shape, items[index]);
  }
  shape.end_list();
}

}  // namespace opprof::numpy
