// What the code that cupyx.jit generates expects from CUDA and from CuPy's headers, with every index checked.
#include "scheduler.hpp"

#define INLINE [[gnu::always_inline]] inline
#define __device__ INLINE
#define __forceinline__
#define __syncthreads() synchronize_block(__LINE__)
#define CUDART_INF __builtin_inf()
#define CUDART_INF_F __builtin_inff()
#define NAN __builtin_nanf("")
#define nan __builtin_nan
#define nanf __builtin_nanf
#define M_PI 3.14159265358979323846

using ptrdiff_t = long;
constexpr int warpSize = 32;

// Arithmetic

#define UNARY(name)                                             \
  INLINE float name(float x) { return __builtin_##name##f(x); } \
  INLINE double name(double x) { return __builtin_##name(x); }  \
  INLINE float name##f(float x) { return __builtin_##name##f(x); }
#define BINARY(name)                                                        \
  INLINE float name(float x, float y) { return __builtin_##name##f(x, y); } \
  INLINE double name(double x, double y) { return __builtin_##name(x, y); } \
  INLINE float name##f(float x, float y) { return __builtin_##name##f(x, y); }

// A namespace keeps these apart from the C library's functions, which the builtins call.
namespace device {

UNARY(fabs) UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(tanh) UNARY(asin) UNARY(acos)
UNARY(atan) BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(copysign)

INLINE bool isnan(auto x) { return x != x; }
INLINE bool isinf(auto x) { return __builtin_isinf(x); }
INLINE bool isfinite(auto x) { return __builtin_isfinite(x); }
// As in CUDA, these return the operand that is not NaN.
INLINE auto min(auto x, auto y) { return x < y || y != y ? x : y; }
INLINE auto max(auto x, auto y) { return x > y || y != y ? x : y; }
INLINE auto fmin(auto x, auto y) { return min(x, y); }
INLINE auto fmax(auto x, auto y) { return max(x, y); }

template <typename T> constexpr bool IS_FLOATING = T(0.5) != T(0) && T(0.5) != T(1);

INLINE auto _floor_divide(auto x, auto y) -> decltype(x / y) {
  if constexpr (IS_FLOATING<decltype(x / y)>) return floor(x / y);
  else return y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0));
}

// Tuples

namespace STD {
template <typename... Types> struct tuple {};
template <typename First, typename... Rest> struct tuple<First, Rest...> {
  First first;
  tuple<Rest...> rest;
};
template <typename First, typename Second> using pair = tuple<First, Second>;

INLINE tuple<> make_tuple() { return {}; }
template <typename First, typename... Rest> INLINE tuple<First, Rest...> make_tuple(First first, Rest... rest) {
  return {first, make_tuple(rest...)};
}
INLINE auto make_pair(auto first, auto second) { return make_tuple(first, second); }
template <int INDEX> INLINE auto get(const auto& items) {
  if constexpr (INDEX == 0) return items.first;
  else return get<INDEX - 1>(items.rest);
}
}  // namespace STD

// Memory

INLINE long check_index(const char* memory_kind, long index, long extent) {
  if (__builtin_expect((unsigned long)index >= (unsigned long)extent, 0)) fail_index(memory_kind, index, extent);
  return index;
}

template <int COUNT> INLINE auto convert_to_tuple(const long* values) {
  if constexpr (COUNT == 0) return STD::tuple<>{};
  else return [&]<typename... Rest>(STD::tuple<Rest...> rest) {
    return STD::tuple<long, Rest...>{*values, rest};
  }(convert_to_tuple<COUNT - 1>(values + 1));
}

template <int NDIM> struct Dim {};

// An array in global memory. `_pack_argument` in `__init__.py` writes this layout.
template <typename T, int NDIM, bool IS_CONTIGUOUS, bool HAS_32_BIT_INDICES> struct CArray {
  char* data;
  long shape[NDIM], strides[NDIM];

  INLINE auto get_shape() const { return convert_to_tuple<NDIM>(shape); }
  INLINE auto get_strides() const { return convert_to_tuple<NDIM>(strides); }
  INLINE long size() const {
    long element_count = 1;
    for (int axis = 0; axis < NDIM; axis++) element_count *= shape[axis];
    return element_count;
  }
  template <int AXIS = 0> INLINE char* locate(const auto& indices) const {
    if constexpr (requires { indices.first; })
      return locate<AXIS + 1>(indices.rest) + check_index("a global array", indices.first, shape[AXIS]) * strides[AXIS];
    else return data;
  }
  INLINE T& _indexing(const auto& indices) const { return *reinterpret_cast<T*>(locate(indices)); }
  INLINE T& operator[](long index) const {
    if constexpr (NDIM == 0) return *reinterpret_cast<T*>(data);
    else return _indexing(STD::make_tuple(index));
  }
  template <int COUNT> INLINE auto _slicing(const auto& indices, Dim<COUNT>) const {
    CArray<T, NDIM - COUNT, IS_CONTIGUOUS, HAS_32_BIT_INDICES> slice{locate(indices)};
    for (int axis = COUNT; axis < NDIM; axis++) {
      slice.shape[axis - COUNT] = shape[axis];
      slice.strides[axis - COUNT] = strides[axis];
    }
    return slice;
  }
  INLINE auto _slicing(long index) const { return _slicing(STD::make_tuple(index), Dim<1>()); }
};

// Replaces `T*`: a position in a shared or local array.
template <typename T> struct Pointer {
  T* elements;
  long extent, offset;
  bool is_shared;

  INLINE T& operator[](long index) const {
    T& element = elements[check_index(is_shared ? "shared memory" : "a local array", offset + index, extent)];
    if (is_shared && __builtin_expect(is_checking_races, 0)) record_shared_access(&element, sizeof(T));
    return element;
  }
  INLINE Pointer operator+(long distance) const { return {elements, extent, offset + distance, is_shared}; }
  INLINE Pointer operator-(long distance) const { return *this + -distance; }
  INLINE friend Pointer operator+(long distance, Pointer pointer) { return pointer + distance; }
};

// Uninitialized floats are NaN, and uninitialized integers are out of bounds as indices.
template <typename T> INLINE void poison(T* elements, long extent) {
  for (long index = 0; index < extent; index++) elements[index] = IS_FLOATING<T> ? T(NAN) : T(0xC0C0C0C0C0C0C0C0);
}

template <typename T> INLINE Pointer<T> declare_local(T* elements, long extent) {
  poison(elements, extent);
  return {elements, extent, 0, false};
}

template <typename T> INLINE Pointer<T> declare_shared(SharedSlot& slot, long extent) {
  if (allocate_shared(&slot, extent * sizeof(T))) poison(static_cast<T*>(slot.address), extent);
  return {static_cast<T*>(slot.address), extent, 0, true};
}

// Atomics. Only one thread runs at a time.

#define ATOMIC(name, result)                                      \
  template <typename T> INLINE T name(T* address, auto operand) { \
    T previous = *address, value = operand;                       \
    *address = result;                                            \
    if (is_checking_races) record_atomic_access(address);         \
    return previous;                                              \
  }
ATOMIC(atomicAdd, previous + value) ATOMIC(atomicSub, previous - value) ATOMIC(atomicExch, value)
ATOMIC(atomicMin, min(previous, value)) ATOMIC(atomicMax, max(previous, value))
ATOMIC(atomicAnd, previous & value) ATOMIC(atomicOr, previous | value) ATOMIC(atomicXor, previous ^ value)

template <typename T> INLINE T atomicCAS(T* address, T expected, T value) {
  return atomicExch(address, *address == expected ? value : *address);
}

// Warps

INLINE int get_lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize; }
INLINE void __syncwarp(unsigned mask = ~0u) { synchronize_warp(mask); }

template <typename T> INLINE T shuffle(unsigned mask, T value, int source_lane) {
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = exchange_in_warp(mask, bits, source_lane);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
INLINE auto __shfl_sync(unsigned mask, auto value, int source_lane, int width) {
  return shuffle(mask, value, (get_lane() & -width) + (source_lane & (width - 1)));
}
INLINE auto __shfl_up_sync(unsigned mask, auto value, int distance, int width) {
  int lane = get_lane();
  return shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}
INLINE auto __shfl_down_sync(unsigned mask, auto value, int distance, int width) {
  int lane = get_lane();
  return shuffle(mask, value, lane % width + distance < width ? lane + distance : lane);
}
INLINE auto __shfl_xor_sync(unsigned mask, auto value, int lane_mask, int width) {
  int lane = get_lane(), source_lane = lane ^ lane_mask;
  return shuffle(mask, value, source_lane / width <= lane / width ? source_lane : lane);
}

}  // namespace device
