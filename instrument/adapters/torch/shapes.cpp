#include "adapters/torch/shapes.h"

#include "adapters/torch/callbacks.h"
#include "base/memory_access.h"
#include "call_sites/shapes.h"
#include "module_parts.h"

namespace opprof::torch {
namespace {

// Mirrors a c10::IValue.
struct Value {
  uintptr_t payload;
  uint32_t tag;
};

// Offsets in a c10::detail::ListImpl.
constexpr uintptr_t kListBegin = 16, kListEnd = 24;
constexpr uint64_t kInlineDimensions = 5;

struct InputLayout {
  uintptr_t inputs;  // the offset of a pointer and a count
  uint32_t tensor_tag;
  uint32_t list_tag;
} input_layout;

// Offsets in a c10::TensorImpl.
struct TensorLayout {
  uintptr_t sizes;
  uintptr_t dtype;
  uintptr_t custom_sizes_byte;
  uint8_t custom_sizes_bit;  // set for nested and symbolic tensors, whose fields say nothing
  uintptr_t undefined;       // the address of the one undefined tensor
} tensor_layout;

constexpr size_t kDtypes = 256;
std::string_view dtype_names[kDtypes];

uintptr_t probed_tensors[3];
bool probe_passed;

bool is_tensor(const Value& value) {
  return value.tag == input_layout.tensor_tag && value.payload != tensor_layout.undefined;
}

bool has_custom_sizes(uintptr_t tensor) {
  return read_at<uint8_t>(tensor + tensor_layout.custom_sizes_byte) &
         tensor_layout.custom_sizes_bit;
}

void add_tensor(ShapeText& shape, uintptr_t tensor) {
  const auto number = read_at<uint16_t>(tensor + tensor_layout.dtype);
  const bool has_name = number < kDtypes && !dtype_names[number].empty();
  const std::string_view dtype = has_name ? dtype_names[number] : "?";
  if (has_custom_sizes(tensor)) return shape.add_tensor_of_unknown_size(dtype);
  const TensorSizes sizes = sizes_of(tensor);
  shape.add_tensor(dtype, sizes.count, [=](size_t index) { return sizes.values[index]; });
}

void add_list(ShapeText& shape, uintptr_t list) {
  shape.begin_list();
  const auto* end = read_at<const Value*>(list + kListEnd);
  for (const auto* each = read_at<const Value*>(list + kListBegin); each != end; ++each) {
    if (is_tensor(*each)) add_tensor(shape, each->payload);
  }
  shape.end_list();
}

template <typename Field>
Field checked(uintptr_t address) {
  return read_at<Field, CheckedMemory>(address);
}

// The probe is cat([first, second], 0, out=third).
bool finds_probe_at(uintptr_t function, uintptr_t offset) {
  if (checked<size_t>(function + offset + sizeof(uintptr_t)) != 3) return false;
  const auto inputs = checked<uintptr_t>(function + offset);
  const auto list = checked<Value>(inputs), out = checked<Value>(inputs + 2 * sizeof(Value));
  const auto begin = checked<uintptr_t>(list.payload + kListBegin);
  const auto first = checked<Value>(begin), second = checked<Value>(begin + sizeof(Value));
  const bool is_as_expected =
      checked<uintptr_t>(list.payload + kListEnd) == begin + 2 * sizeof(Value) &&
      first.payload == probed_tensors[0] && second.payload == probed_tensors[1] &&
      out.payload == probed_tensors[2] && first.tag == out.tag && second.tag == out.tag &&
      list.tag != out.tag && checked<Value>(inputs + sizeof(Value)).tag != out.tag;
  if (is_as_expected) input_layout = {offset, out.tag, list.tag};
  return is_as_expected;
}

PyObject* py_begin_probe(PyObject*, PyObject*) {
  probe_passed = false;
  std::fill_n(probed_tensors, 3, 1);
  begin_probe();
  Py_RETURN_NONE;
}

PyObject* py_expect(PyObject*, PyObject* arguments) {
  uintptr_t* tensors = probed_tensors;
  if (!PyArg_ParseTuple(arguments, "kkk", tensors, tensors + 1, tensors + 2)) return nullptr;
  Py_RETURN_NONE;
}

PyObject* py_end_probe(PyObject*, PyObject*) {
  end_probe();
  return PyBool_FromLong(probe_passed);
}

PyObject* py_set_layout(PyObject*, PyObject* arguments) {
  TensorLayout& to = tensor_layout;
  PyObject* names;
  if (!PyArg_ParseTuple(arguments, "kkkbkO!", &to.sizes, &to.dtype, &to.custom_sizes_byte,
                        &to.custom_sizes_bit, &to.undefined, &PyTuple_Type, &names)) {
    return nullptr;
  }
  Py_INCREF(names);  // never released
  for (Py_ssize_t index = 0; index < std::min<Py_ssize_t>(PyTuple_Size(names), kDtypes); ++index) {
    const char* name = PyBytes_AsString(PyTuple_GetItem(names, index));
    if (name == nullptr) return nullptr;
    dtype_names[index] = name;
  }
  Py_RETURN_NONE;
}

PyObject* py_add_callback(PyObject*, PyObject*) {
  add_shape_callback();
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"begin_probe", py_begin_probe, METH_NOARGS, nullptr},
    {"expect", py_expect, METH_VARARGS, nullptr},
    {"end_probe", py_end_probe, METH_NOARGS, nullptr},
    {"set_layout", py_set_layout, METH_VARARGS, nullptr},
    {"add_callback", py_add_callback, METH_NOARGS, nullptr},
    {},
};

const NativePart part("torch_shapes", functions);

}  // namespace

TensorSizes sizes_of(uintptr_t tensor) {
  if (tensor_layout.undefined == 0 || has_custom_sizes(tensor)) return {};
  const auto count = read_at<uint64_t>(tensor + tensor_layout.sizes);
  uintptr_t sizes = tensor + tensor_layout.sizes + sizeof count;
  if (count > kInlineDimensions) sizes = read_at<uintptr_t>(sizes);
  return {reinterpret_cast<const uint64_t*>(sizes), count};
}

void read_shapes(ThreadState& thread, uintptr_t function) {
  const auto* inputs = read_at<const Value*>(function + input_layout.inputs);
  const auto count = read_at<size_t>(function + input_layout.inputs + sizeof inputs);
  if (count == 0) return;  // some kinds of op report no inputs
  ShapeText shape;
  for (const Value* each = inputs; each != inputs + count; ++each) {
    if (is_tensor(*each)) {
      add_tensor(shape, each->payload);
    } else if (each->tag == input_layout.list_tag) {
      add_list(shape, each->payload);
    }
  }
  set_shape(thread, shape);
}

void probe_inputs(uintptr_t function) {
  constexpr uintptr_t kSearchedBytes = 512;
  for (uintptr_t offset = 0; offset < kSearchedBytes && !probe_passed; offset += 8) {
    probe_passed = finds_probe_at(function, offset);
  }
}

}  // namespace opprof::torch
