// Functions that use each part of the calling convention, and callers that reach them by pointer.

#include <cstdarg>
#include <stdexcept>

struct TwoFloats {
  double first, second;
};
struct FourFloats {
  double values[4];
};
struct TwoIntegers {
  long first, second;
};
struct Large {
  long values[5];
};

extern "C" {

TwoFloats floats(double a, double b, double c, double d, double e, double f, double g, double h,
                 double i, double j) {
  return {a + 2 * b + 3 * c + 4 * d + 5 * e, 6 * f + 7 * g + 8 * h + 9 * i + 10 * j};
}

FourFloats four_floats(double a) { return {{a, 2 * a, 3 * a, 4 * a}}; }

long many(long sum, ...) {
  va_list arguments;
  va_start(arguments, sum);
  for (int place = 1; place < 16; ++place) sum = sum * 31 % 1000003 + va_arg(arguments, long);
  va_end(arguments);
  return sum;
}

TwoIntegers integers(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
  return {a + 2 * b + 3 * c + 4 * d, 5 * e + 6 * f + 7 * g + 8 * h + 9 * i};
}

Large large(Large input, long factor) {
  for (long& value : input.values) value *= factor;
  return input;
}

long double extended(long double value) { return value * 3; }

double variadic(int count, ...) {
  va_list arguments;
  va_start(arguments, count);
  double sum = 0;
  while (count-- > 0) sum += va_arg(arguments, double);
  va_end(arguments);
  return sum;
}

void nothing() {}

// Each link is a trampoline for this function.
using Link = long (*)(const void* const* links);
long follow(const void* const* links) {
  return *links == nullptr ? 0 : 1 + reinterpret_cast<Link>(*links)(links + 1);
}

void thrower() { throw std::runtime_error("passes through"); }

bool catches(void (*function)()) {
  try {
    function();
  } catch (const std::runtime_error&) {
    return true;
  }
  return false;
}
}
