// Counts FLOPs by the conventions of torch.utils.flop_counter: two for each multiply-add of a
// matrix product, and none for a bias, a softmax or a mask. The hooks exist for x86-64 only.

#include <algorithm>
#include <array>
#include <utility>

#include "adapters/torch/shapes.h"
#include "base/memory_access.h"
#include "core/recording.h"
#include "hooks/got.h"
#include "module_parts.h"

namespace opprof::torch {
namespace {

// A hook passes on one of these amounts of its caller's stack, whatever the function's parameters
// are. The small one is enough for matrix products, which can be so short that copying shows.
constexpr size_t kSmallStack = 4, kLargeStack = 20;

template <size_t kWords>
struct Stack {
  uintptr_t words[kWords];
};

// The first register holds `this` or the address of the result, and the tensors follow.
struct Arguments {
  uintptr_t registers[5];
  const uintptr_t* stack;

  TensorSizes tensor(size_t index) const { return sizes_of(read_at<uintptr_t>(registers[index])); }
  bool flag(size_t word, size_t byte = 0) const { return (stack[word] >> 8 * byte & 1) != 0; }
};

double product(TensorSizes sizes, size_t first = 0, size_t left_out_at_end = 0) {
  double result = sizes.count > 0 ? 1 : 0;
  for (size_t index = first; index + left_out_at_end < sizes.count; ++index) {
    result *= static_cast<double>(sizes.values[index]);
  }
  return result;
}

double last(TensorSizes sizes, size_t before_end = 0) {
  const bool exists = sizes.count > before_end;
  return exists ? static_cast<double>(sizes.values[sizes.count - 1 - before_end]) : 0;
}

template <size_t kFirst>
double matrix_product(const Arguments& call) {
  const TensorSizes right = call.tensor(kFirst + 1);
  return 2 * product(call.tensor(kFirst)) * (right.count > 1 ? last(right) : 1);
}

// Each value of the output meets one filter. In a transposed convolution, each of the input does.
double convolution_pass(TensorSizes input, TensorSizes weight, TensorSizes output,
                        bool transposed) {
  return 2 * product(transposed ? input : output) * product(weight, 1);
}

// The stride takes the last two registers. The padding and the dilation begin the stack.
double convolution(const Arguments& call) {
  return convolution_pass(call.tensor(1), call.tensor(2), call.tensor(0), call.flag(4));
}

// Here the bias's sizes come before them, and take three words.
double convolution_backward(const Arguments& call) {
  constexpr size_t kTransposed = 7, kWantedGradients = 11;
  const int passes = call.flag(kWantedGradients, 0) + call.flag(kWantedGradients, 1);
  return passes *
         convolution_pass(call.tensor(2), call.tensor(3), call.tensor(1), call.flag(kTransposed));
}

// Counts products of the scores' size that are as wide as the queries, and as the values.
template <size_t kQuery, int kOfQueries, int kOfValues>
double attention(const Arguments& call) {
  const TensorSizes query = call.tensor(kQuery), value = call.tensor(kQuery + 2);
  const double scores = product(query, 0, 1) * last(value, 1);
  return 2 * scores * (kOfQueries * last(query) + kOfValues * last(value));
}

using Formula = double (*)(const Arguments&);

// In the order of adapters/torch/flops.py. Attention's backward computes the scores again.
constexpr Formula kFormulas[] = {matrix_product<1>,    matrix_product<2>,  convolution,
                                 convolution_backward, attention<1, 1, 1>, attention<2, 3, 2>};

struct Hook {
  uintptr_t target;
  Formula formula;
};

constexpr size_t kMaxHooks = 32;
Hook hooks[kMaxHooks];
size_t hook_count = 0;

// Whether a call that is being counted is running. An exception skips its end, but ends its op too.
bool is_in_counted_call(const ThreadState& thread) {
  if (!rarely(thread.counted_op_ns != 0)) return false;
  auto is_counted = [&](const OpFrame& frame) { return frame.start_ns == thread.counted_op_ns; };
  return std::any_of(thread.frames, thread.frames + thread.depth, is_counted);
}

// Floating-point arguments are named so that their registers are passed on too.
template <size_t kIndex, size_t kWords>
uintptr_t count_flops(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f,
                      double x, double y, Stack<kWords> stack) {
  const Hook& hook = hooks[kIndex];
  ThreadState* thread = opprof_thread;
  // A convolution or a batch can be computed with further products, which must not count again.
  if (rarely(thread == nullptr || thread->depth == 0 || is_in_counted_call(*thread))) {
    return call<uintptr_t>(hook.target, a, b, c, d, e, f, x, y, stack);
  }
  const uint32_t depth = thread->depth;
  thread->counted_op_ns = thread->top().start_ns;
  const auto result = call<uintptr_t>(hook.target, a, b, c, d, e, f, x, y, stack);
  thread->counted_op_ns = 0;
  if (thread->depth == depth) {
    thread->top().phases.flops +=
        static_cast<uint64_t>(hook.formula({{a, b, c, d, e}, stack.words}));
  }
  return result;
}

template <size_t kWords, size_t... kIndexes>
constexpr auto all_hooks(std::index_sequence<kIndexes...>) {
  return std::array{count_flops<kIndexes, kWords>...};
}

PyObject* py_hook(PyObject*, PyObject* arguments) {
  uintptr_t target;
  uint32_t formula, stack_words;
  if (!PyArg_ParseTuple(arguments, "kII", &target, &formula, &stack_words)) return nullptr;
  if (hook_count == kMaxHooks || formula >= std::size(kFormulas) || stack_words > kLargeStack) {
    return PyLong_FromLong(0);
  }
  hooks[hook_count] = {target, kFormulas[formula]};
  constexpr auto kIndexes = std::make_index_sequence<kMaxHooks>();
  return stack_words <= kSmallStack
             ? address_as_int(all_hooks<kSmallStack>(kIndexes)[hook_count++])
             : address_as_int(all_hooks<kLargeStack>(kIndexes)[hook_count++]);
}

PyMethodDef functions[] = {{"hook", py_hook, METH_VARARGS, nullptr}, {}};

const NativePart part("torch_flops", functions);

}  // namespace
}  // namespace opprof::torch
