#pragma once

#include <cstdint>

#include "core/storage.h"
#include "sampan/tensor.h"

namespace sampan {

// One output of a node of the backward graph. The node's type belongs to autograd.
struct Edge {
  Ref<Chained> node;
  int output = 0;
};

// Where a tensor's elements lie in its storage, counted in elements.
struct Placement {
  Ints strides;
  int64_t offset = 0;
};

// The value that a tensor stands for in a capture.
struct CapturedAs {
  uint64_t capture = 0;
  int32_t value = -1;
};

struct TensorState final : TensorHeader {
  Device* device = nullptr;
  Ref<Storage> storage;
  // Row-major while the storage is channels-last: kernels read `strides_of`.
  Placement placement;
  Edge history;
  // Memory that a compiled graph has planned for this tensor, which `attach_storage` then takes.
  std::byte* planned_memory = nullptr;
  // A ViewLink (graph/views.h), if this is a view.
  Ref<Chained> view;
  // How often a write gave this tensor a new history. Its views compare it with the count that they last saw.
  uint32_t rewrites = 0;
  CapturedAs captured;
  // The one object that stands for this handle in a language binding. Not owned.
  void* binding = nullptr;
};

inline TensorState& state_of(const Tensor& x) { return *static_cast<TensorState*>(x.header()); }

// A handle with no memory yet.
Tensor make_tensor(Spec spec, Device& device);

Ints row_major_strides(const Ints& dims);
Ints channels_last_strides(const Ints& dims);
// In elements. They may be zero or negative, and mean nothing on an axis of size 1.
Ints strides_of(const Tensor& x);
bool is_row_major(const Tensor& x);
// Whether x is dense with axis 1 innermost, be that its storage's state or only its strides.
bool is_channels_last(const Tensor& x);

// The first element, in the device's memory.
template <class T = std::byte>
T* data_of(const Tensor& x) {
  const TensorState& state = state_of(x);
  return reinterpret_cast<T*>(state.storage->data() + state.placement.offset * item_size(x.dtype()));
}

// Give an output its uninitialised memory.
void attach_storage(const Tensor& x, bool channels_last);

template <class T = std::byte>
T* allocate(const Tensor& x) {
  attach_storage(x, false);
  return data_of<T>(x);
}

template <class T = std::byte>
T* allocate_channels_last(const Tensor& x) {
  attach_storage(x, true);
  return data_of<T>(x);
}

// For an output whose shape rule said `Size::unknown()`.
template <class T = std::byte>
T* allocate(const Tensor& x, const Shape& shape) {
  state_of(x).spec.shape = shape;
  return allocate<T>(x);
}

// For kernels: x's memory under other sizes and real strides, starting `skip` elements on. No history, no link to x.
Tensor restride(const Tensor& x, const Shape& shape, const Ints& strides, int64_t skip = 0);

}  // namespace sampan
