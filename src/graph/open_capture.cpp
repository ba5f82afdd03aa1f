#include "graph/open_capture.h"

#include <algorithm>

namespace sampan {
namespace {

thread_local OpenCapture* resumed = nullptr;

}  // namespace

// A capture takes over the thread as it is made, and hands it back as it ends. The scopes undo both.
OpenCapture::OpenCapture() {
  const EagerScope keep_mode;
  capture_ = std::make_unique<Capture>();
}

OpenCapture::~OpenCapture() {
  if (current() == this) exchange_capture(nullptr);
  if (resumed == this) resumed = nullptr;
  const EagerScope keep_mode;
  capture_.reset();
}

OpenCapture* OpenCapture::current() {
  return resumed != nullptr && resumed->capture_.get() == Capture::current() ? resumed : nullptr;
}

void OpenCapture::resume(OpenCapture* next) {
  check(Capture::current() == nullptr || current() != nullptr, "static mode",
        "it cannot be switched while a function is being captured");
  resumed = next;
  exchange_capture(next != nullptr ? next->capture_.get() : nullptr);
}

Graph OpenCapture::cut(std::span<const ValueId> outputs, std::span<const Update> updates,
                       const Substitutes& substitutes) const {
  Graph graph = capture_->graph();
  graph.outputs.assign(outputs.begin(), outputs.end());
  graph.updates.assign(updates.begin(), updates.end());
  const auto substitute = [&](ValueId& value) {
    while (substitutes.contains(value)) value = substitutes.at(value);
  };
  for (Node& node : graph.nodes) std::ranges::for_each(node.inputs, substitute);
  std::ranges::for_each(graph.outputs, substitute);
  remove_dead_nodes(graph);
  const std::vector<bool> live = live_values(graph);
  std::erase_if(graph.inputs, [&](ValueId input) { return !live[static_cast<size_t>(input)]; });
  return graph;
}

}  // namespace sampan
