#include "bindings/profiler.h"

#include "graph/profile.h"

namespace sampan::python {
namespace {

nb::list shapes_to_python(const std::vector<Shape>& shapes) {
  nb::list list;
  for (const Shape& shape : shapes) list.append(to_python(shape));
  return list;
}

nb::object stop() {
  nb::list rows;
  for (const ProfileEvent& event : stop_profile()) {
    rows.append(nb::make_tuple(to_python(event.name), static_cast<int>(event.kind), event.thread, event.start,
                               event.end, shapes_to_python(event.inputs), shapes_to_python(event.outputs),
                               event.output_bytes));
  }
  return rows;
}

}  // namespace

void bind_profiler(nb::module_& module) {
  bind(module, "start_profile", start_profile);
  bind(module, "stop_profile", stop);
}

}  // namespace sampan::python
