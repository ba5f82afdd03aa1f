#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <span>

#include "core/training.h"
#include "graph/attributes.h"
#include "sampan/tensor.h"

namespace sampan {

struct Op;
struct Placement;
class Fusion;

using Specs = SmallVector<Spec, 2>;
// One for each input, undefined or left off where none is needed. A gradient may keep a broadcast shape or a wider
// dtype: it is summed and cast to its input's spec.
using Grads = Tensors;

// One use of an op. An optional input that is absent is an undefined tensor.
struct Call {
  const Op& op;
  std::span<const Tensor> inputs;
  AttributesRef attributes;

  const Tensor& input(int index = 0) const { return inputs[static_cast<size_t>(index)]; }
  int input_count() const { return static_cast<int>(inputs.size()); }
  template <class T>
  const T& attrs() const {
    return attributes.as<T>();
  }
};

// What a derivative rule is told.
class Backward {
 public:
  // Of an output. With several differentiable outputs, one that nothing used has an undefined gradient.
  virtual Tensor grad(int output = 0) const = 0;
  // These two need the op to say that it saves them.
  virtual Tensor input(int index = 0) const = 0;
  virtual Tensor output(int index = 0) const = 0;
  virtual const Spec& input_spec(int index = 0) const = 0;
  virtual int input_count() const = 0;
  virtual bool needs(int input) const = 0;

  template <class T>
  const T& attrs() const {
    return attributes().as<T>();
  }
  virtual AttributesRef attributes() const = 0;

 protected:
  ~Backward() = default;
};

// A derivative rule, or null. See NOTE [Inference only].
class Derivative {
 public:
  using Rule = Grads (*)(const Backward&);

  Derivative() = default;
  template <std::convertible_to<Rule> Function>
  constexpr Derivative(Function rule) : rule_(for_training<Rule>(rule)) {}
  constexpr operator Rule() const { return rule_; }

 private:
  Rule rule_ = nullptr;
};

enum Trait : uint32_t {
  // Inputs broadcast, and each output element depends on one element of each. Such an op needs no kernel of its own,
  // and no `saves`: its body and its derivative are traced once, and each runs in one pass (graph/fusion.h). It has no
  // attributes, so numbers are passed as 0-d inputs. Its `infer` only says the dtype, and is optional.
  kElementwise = 1U << 0,
  // Only the first output is differentiable. The others are for the derivative rule, which takes them as constants: so
  // under create_graph the op is differentiated through its body instead.
  kStatistics = 1U << 1,
  // No gradient flows, whatever the dtypes.
  kConstant = 1U << 2,
  // Two calls with the same inputs may differ, or a call may fail or never end: it is not folded, merged or moved.
  kRandom = 1U << 3,
  // A view that keeps the order of the elements, and copies when the strides do not allow it.
  kMayCopy = 1U << 4,
  // Its attributes are `Regions` (graph/region.h).
  kHasRegions = 1U << 5,
};

// The statistics of an op with kStatistics are always saved.
enum Saves : uint32_t { kInputs = 1U << 0, kOutputs = 1U << 1, kIntegerInputs = 1U << 2 };

// All that is known of an op.
//
// A primitive has `infer`, and kernels on the devices. A named composition has a `body`, which returns all the outputs.
// It is captured as one node; it runs as its body unless the device has a kernel for the call; and it is differentiated
// through its body unless it has a `vjp`. It needs `infer` only if it has a kernel.
struct Op {
  const char* name = nullptr;
  uint32_t traits = 0;
  // Checks the arguments and gives the outputs' specs. It must work on symbolic sizes.
  Specs (*infer)(const Call&) = nullptr;
  Tensors (*body)(const Call&) = nullptr;
  // Control flow and list ops have this instead of a kernel. It is like a body that needs its inputs' data, so it is
  // never traced. Its outputs may be its inputs or constants, and it keeps no input's memory otherwise.
  Tensors (*run)(const Call&) = nullptr;
  uint32_t saves = 0;
  Derivative vjp{};
  // A view has these instead of a kernel. `view` turns the input's placement into the output's, or returns false if a
  // copy is needed. `write_back` is the input as it would be after `value` was written through the view.
  bool (*view)(const Call&, const Spec& output, Placement&) = nullptr;
  Tensor (*write_back)(const Call&, const Tensor& value) = nullptr;

  // The traces of an elementwise op, one for each set of input dtypes.
  mutable std::atomic<const Fusion*> fusions{nullptr};

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

}  // namespace sampan
