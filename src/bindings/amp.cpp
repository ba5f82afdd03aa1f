#include <utility>

#include "bindings/held_object.h"
#include "graph/modes.h"

namespace sampan::python {
namespace {

class PythonObserver final : public OpObserver, HeldObject {
 public:
  using HeldObject::HeldObject;

  void operator()(const Call& call, const Tensors& outputs) override {
    const nb::gil_scoped_acquire gil;
    object()(call.op.name, to_python(Tensors(call.inputs.begin(), call.inputs.end())), to_python(outputs));
  }
};

// `rules` has an op's name, its dtype and how many inputs are cast, or None for all.
nb::object make_autocast(nb::handle rules, std::optional<DType> elementwise) {
  std::unordered_map<std::string, Autocast::Rule> by_name;
  for (const nb::handle rule : rules) {
    const auto inputs = from_python<std::optional<int64_t>>(rule[2], "auto_cast").value_or(Autocast::kAllInputs);
    by_name[from_python<std::string>(rule[0], "auto_cast")] = {from_python<DType>(rule[1], "auto_cast"),
                                                               static_cast<int>(inputs)};
  }
  return Mode<Autocast>::wrap(std::make_shared<Autocast>(std::move(by_name), elementwise));
}

}  // namespace

void bind_amp(nb::module_& module) {
  Mode<Autocast>::bind<exchange_autocast>(module, "Autocast", "exchange_autocast");
  Mode<OpObserver>::bind<exchange_observer>(module, "OpObserver", "exchange_observer");
  bind(module, "make_autocast", make_autocast);
  bind(module, "is_autocasting", is_autocasting);
  bind(module, "make_observer",
       [](nb::handle callable) { return Mode<OpObserver>::wrap(std::make_shared<PythonObserver>(callable)); });
}

}  // namespace sampan::python
