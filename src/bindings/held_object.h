#pragma once

#include <memory>
#include <utility>

#include "bindings/bind.h"

namespace sampan::python {

// A Python object that C++ may drop from any thread.
class HeldObject {
 public:
  explicit HeldObject(nb::handle object) : object_(object.inc_ref()) {}
  HeldObject(const HeldObject&) = delete;
  HeldObject& operator=(const HeldObject&) = delete;
  ~HeldObject() { drop(); }

  nb::handle object() const { return object_; }

  void drop() {
    if (!object_ || !nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    std::exchange(object_, nb::handle()).dec_ref();
  }

 private:
  nb::handle object_;
};

// A setting of a thread, as Python holds it while another is in force. None stands for no setting.
template <class T>
struct Mode {
  std::shared_ptr<T> setting;

  static nb::object wrap(std::shared_ptr<T> setting) {
    return setting ? nb::cast(Mode{std::move(setting)}) : nb::none();
  }

  template <auto kExchange>
  static void bind(nb::module_& module, const char* type_name, const char* exchange_name) {
    const nb::class_<Mode> type(module, type_name);
    python::bind(module, exchange_name, [](nb::handle mode) {
      return wrap(kExchange(mode.is_none() ? nullptr : nb::cast<const Mode&>(mode).setting));
    });
  }
};

void bind_amp(nb::module_& module);

}  // namespace sampan::python
