#include "autograd/node.h"
#include "bindings/conversion.h"
#include "graph/history.h"

namespace sampan::python {
namespace {

// A Python callable that C++ may drop from any thread.
class HeldCallable {
 public:
  explicit HeldCallable(nb::handle callable) : callable_(callable.inc_ref()) {}
  HeldCallable(const HeldCallable&) = delete;
  HeldCallable& operator=(const HeldCallable&) = delete;
  ~HeldCallable() { drop(); }

  nb::handle callable() const { return callable_; }

  void drop() {
    if (!callable_ || !nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    std::exchange(callable_, nb::handle()).dec_ref();
  }

 private:
  nb::handle callable_;
};

class PythonHook final : public GradHook, public HeldCallable {
 public:
  using HeldCallable::HeldCallable;

  Tensor operator()(const Tensor& gradient) override {
    return from_python<OptionalTensor>(callable()(to_python(gradient)), "register_hook");
  }
};

// The backward step of a PyLayer.
class PythonNode final : public GradNode, public HeldCallable {
 public:
  PythonNode(std::string name, nb::handle backward) : HeldCallable(backward), name_(std::move(name)) {}

  Grads backward(const Tensors& grads, const Needs& needs) override {
    if (!callable()) {
      fail(ErrorKind::kRuntime, name_,
           "an earlier backward pass freed what its gradient needs; pass retain_graph=True to that one");
    }
    Grads results = from_python<Tensors>(nb::borrow(callable())(to_python(grads)), name_.c_str());
    for (int i = 0; i < results.size() && i < needs.size(); ++i) {
      if (!needs[i] || !results[i].defined()) continue;
      const Shape& wanted = node_of(inputs[i])->outputs[inputs[i].output].spec.shape;
      check(results[i].shape() == wanted, name_, "tensor input ", i, " is ", wanted, " but its gradient is ",
            results[i].shape());
    }
    return results;
  }

  void release_saved() override { drop(); }

 private:
  std::string name_;
};

// Gives the outputs under new handles, so that a context that saved the old ones forms no cycle.
Tensors attach_backward(const std::string& name, nb::handle backward, const Tensors& inputs, const Tensors& outputs,
                        const Ints& differentiable) {
  for (const Tensor& x : inputs) {
    if (requires_grad(x)) edge_of(x);
  }
  const Ref<GradNode> node = make_ref<PythonNode>(name, backward);
  for (const Tensor& x : inputs) node->add_input(x);
  Tensors results;
  for (const Tensor& output : outputs) {
    results.push_back(output.detach());
    node->add_output(results.back(), differentiable[results.size() - 1] != 0);
  }
  return results;
}

struct HookHandle {
  std::weak_ptr<GradHook> hook;
};

}  // namespace

int traverse_history(const Tensor& tensor, visitproc visit, void* arg) {
  const GradNode* node = node_of(state_of(tensor).history);
  if (node == nullptr || tensor.header()->use_count() != 1 || node->use_count() != 1) return 0;
  if (const auto* held = dynamic_cast<const PythonNode*>(node)) Py_VISIT(held->callable().ptr());
  for (const GradNode::Output& output : node->outputs) {
    if (output.watch.use_count() != 1) continue;
    for (const std::shared_ptr<GradHook>& hook : output.watch->hooks) {
      const auto* held = dynamic_cast<const PythonHook*>(hook.get());
      if (held != nullptr && hook.use_count() == 1) Py_VISIT(held->callable().ptr());
    }
  }
  return 0;
}

void bind_autograd(nb::module_& module) {
  nb::class_<HookHandle>(module, "HookHandle").def("remove", [](const HookHandle& handle) {
    const std::shared_ptr<GradHook> hook = handle.hook.lock();
    return hook && hook->remove();
  });
  bind(module, "register_hook", [](const Tensor& x, nb::handle callable) {
    if (PyCallable_Check(callable.ptr()) == 0) refuse("register_hook", "a function", callable);
    const auto hook = std::make_shared<PythonHook>(callable);
    add_hook(x, hook);
    return nb::cast(HookHandle{hook});
  });
  bind(module, "is_grad_enabled", is_grad_enabled);
  bind(module, "set_grad_enabled", set_grad_enabled);
  bind(module, "clear_grad", clear_grad);
  bind(module, "retain_grad", retain_grad);
  bind(module, "attach_backward", attach_backward);
  bind(module, "backward", [](const Tensors& outputs, const Tensors& seeds, bool retain_graph) {
    backward(outputs, seeds, {.retain_graph = retain_graph});
  });
  bind(module, "grad",
       [](const Tensors& outputs, const Tensors& inputs, const Tensors& seeds, bool retain_graph, bool create_graph,
          bool allow_unused, const Tensors& constants) {
         return grad(outputs, inputs, seeds, {retain_graph, create_graph, allow_unused, constants});
       });
}

}  // namespace sampan::python
