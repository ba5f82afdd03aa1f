#include "autograd/saved_tensor.h"

#include <utility>

#include "graph/modes.h"
#include "sampan/autograd.h"
#include "sampan/ops/elementwise.h"

namespace sampan {
namespace {

thread_local std::shared_ptr<SavedTensorHooks> thread_hooks;
// Quicker to read than an object with a destructor.
thread_local bool has_hooks = false;

// What the hooks themselves compute has no history, and is not cast.
class InsideHook {
 public:
  InsideHook() : hooks_(exchange_saved_tensor_hooks(nullptr)) {}
  InsideHook(const InsideHook&) = delete;
  InsideHook& operator=(const InsideHook&) = delete;
  ~InsideHook() { exchange_saved_tensor_hooks(std::move(hooks_)); }

  SavedTensorHooks& hooks() const { return *hooks_; }

 private:
  std::shared_ptr<SavedTensorHooks> hooks_;
  GradMode no_history_{false};
  PlainOps plain_{true};
};

}  // namespace

std::shared_ptr<SavedTensorHooks> exchange_saved_tensor_hooks(std::shared_ptr<SavedTensorHooks> hooks) {
  has_hooks = hooks != nullptr;
  return std::exchange(thread_hooks, std::move(hooks));
}

bool has_saved_tensor_hooks() { return has_hooks; }

SavedTensor::SavedTensor(const Tensor& x) : was_defined_(x.defined()) {
  if (!was_defined_) return;
  if (has_hooks && x.has_data()) {
    const InsideHook inside;
    packed_ = inside.hooks().pack(x.detach());
    packed_->spec = x.spec();
    return;
  }
  memory_ = x.detach();
  if (x.has_data()) version_ = state_of(x).storage->version();
}

Tensor SavedTensor::memory(const char* op) const {
  if (const std::shared_ptr<PackedTensor> packed = packed_) {
    const InsideHook inside;
    const Tensor x = packed->unpack();
    check(x.shape() == packed->spec.shape, op, "it saved a tensor of shape ", packed->spec.shape,
          ", but unpacking gave one of shape ", x.shape());
    return cast(x.detach(), packed->spec.dtype);
  }
  if (!memory_.defined()) {
    fail(ErrorKind::kRuntime, op,
         "an earlier backward pass freed what its gradient needs; pass retain_graph=True to that one");
  }
  if (state_of(memory_).storage->version() != version_) {
    fail(ErrorKind::kRuntime, op, "its gradient needs a tensor of shape ", memory_.shape(),
         " that has since been changed in place");
  }
  return memory_;
}

Tensor SavedTensor::restore(const char* op, const Edge& history) const {
  if (!was_defined_) return {};
  Tensor restored = memory(op);
  if (!history.node || !is_grad_enabled() || !is_inexact(restored.dtype())) return restored;
  restored = restored.detach();
  state_of(restored).history = history;
  state_of(restored).stop_gradient = false;
  return restored;
}

}  // namespace sampan
