#pragma once

#include <memory>

#include "sampan/tensor.h"

namespace sampan {

// Whether ops on this thread record their history.
bool is_grad_enabled();
void set_grad_enabled(bool enabled);

class GradMode {
 public:
  explicit GradMode(bool enabled) : before_(is_grad_enabled()) { set_grad_enabled(enabled); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { set_grad_enabled(before_); }

 private:
  bool before_;
};

struct GradOptions {
  bool retain_graph = false;
  bool create_graph = false;
  // Gives an undefined tensor, instead of an error, for an input that the outputs do not depend on.
  bool allow_unused = false;
  // Gradients do not flow through these.
  Tensors constants;
};

// Adds to the gradient of every leaf that `outputs` depend on. A missing or undefined seed is all ones.
void backward(const Tensors& outputs, const Tensors& seeds = {}, const GradOptions& options = {});
// Returns the gradients of `inputs` and stores none.
Tensors grad(const Tensors& outputs, const Tensors& inputs, const Tensors& seeds = {}, const GradOptions& options = {});

// Undefined if there is none.
Tensor grad_of(const Tensor& x);
// An undefined `gradient` clears it.
void set_grad(const Tensor& x, const Tensor& gradient);
// Makes the gradient zeros, if there is one, or with `to_zero` false takes it away.
void clear_grad(const Tensor& x, bool to_zero);
// Makes `backward` store the gradient of a tensor that is not a leaf.
void retain_grad(const Tensor& x);
bool is_leaf(const Tensor& x);

// Sees a tensor's gradient once it is complete.
class GradHook {
 public:
  virtual ~GradHook() = default;
  // Returns the gradient to use instead, or an undefined tensor to keep it.
  virtual Tensor operator()(const Tensor& gradient) = 0;

  // Returns false if it had been removed already.
  bool remove() { return !removed_.exchange(true); }
  bool removed() const { return removed_; }

 private:
  std::atomic<bool> removed_{false};
};

void add_hook(const Tensor& x, std::shared_ptr<GradHook> hook);

}  // namespace sampan
