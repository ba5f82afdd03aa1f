#pragma once

#include <memory>

#include "core/tensor_state.h"

namespace sampan {

// What hooks keep in place of a saved tensor.
class PackedTensor {
 public:
  virtual ~PackedTensor() = default;
  virtual Tensor unpack() = 0;

  Spec spec;
};

class SavedTensorHooks {
 public:
  virtual ~SavedTensorHooks() = default;
  // x has no history.
  virtual std::shared_ptr<PackedTensor> pack(const Tensor& x) = 0;
};

// Sets the hooks for what this thread saves from now on, which may be null, and returns those before.
std::shared_ptr<SavedTensorHooks> exchange_saved_tensor_hooks(std::shared_ptr<SavedTensorHooks> hooks);
bool has_saved_tensor_hooks();

// A tensor's memory, held without its handle so that a node and its outputs form no cycle.
class SavedTensor {
 public:
  SavedTensor() = default;
  explicit SavedTensor(const Tensor& x);

  // In grad mode the result has that history. Throws if the memory was freed or written since.
  Tensor restore(const char* op, const Edge& history) const;
  void release() {
    memory_ = {};
    packed_ = nullptr;
  }

 private:
  Tensor memory(const char* op) const;

  Tensor memory_;
  std::shared_ptr<PackedTensor> packed_;
  uint64_t version_ = 0;
  bool was_defined_ = false;
};

}  // namespace sampan
