#pragma once

#include <atomic>
#include <memory>

#include "core/device.h"
#include "graph/graph.h"

namespace sampan {

// A list that only grows, which any thread may search or extend without a lock. Its entries are never freed: there are
// only so many ops, dtypes and orders of derivative.
template <class Entry>
const Entry& find_or_add(std::atomic<const Entry*>& head, FunctionRef<bool(const Entry&)> matches,
                         FunctionRef<Entry*()> make) {
  for (const Entry* entry = head.load(std::memory_order_acquire); entry != nullptr; entry = entry->next) {
    if (matches(*entry)) return *entry;
  }
  Entry* added = make();
  added->next = head.load();
  while (!head.compare_exchange_weak(added->next, added)) {
  }
  return *added;
}

struct FusionDerivative;

// A graph of elementwise ops on 0-d values, which runs on tensors of any shapes in one pass.
class Fusion {
 public:
  Fusion(Graph graph, bool is_one_op) : graph_(std::move(graph)), is_one_op_(is_one_op) {}

  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;
  ~Fusion();

  // The trace of an elementwise op on the call's dtypes.
  static const Fusion& of(const Call& call);

  const Graph& graph() const { return graph_; }
  bool is_one_op() const { return is_one_op_; }
  DType output_dtype(int index) const { return graph_.spec(graph_.outputs[static_cast<size_t>(index)]).dtype; }
  int output_count() const { return static_cast<int>(graph_.outputs.size()); }
  // Null if the device cannot compile it.
  const FusedKernel* kernel(Device& device) const;

  const Fusion* next = nullptr;
  // Filled by autograd.
  mutable std::atomic<const FusionDerivative*> derivatives{nullptr};

 private:
  struct Compiled {
    const Device* device = nullptr;
    std::unique_ptr<FusedKernel> kernel;
    const Compiled* next = nullptr;
  };

  Graph graph_;
  bool is_one_op_;
  mutable std::atomic<const Compiled*> compiled_{nullptr};
};

// Runs a fusion over `space`, summing each output down to its shape. This is how derivative rules run, and it has a
// derivative like any elementwise op, so every order is one pass.
struct Fused {
  const Fusion* fusion = nullptr;
  Shape space;
  SmallVector<Shape, 2> output_shapes;
};
extern const Op kFused;

}  // namespace sampan
