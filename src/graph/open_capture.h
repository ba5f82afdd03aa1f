#pragma once

#include <memory>
#include <span>
#include <unordered_map>

#include "graph/capture.h"

namespace sampan {

// A capture that never finishes, as a static program needs: a thread records into it for a while, and graphs are cut
// from it at any time. They are run with autograd, so it also records where gradients stop.
class OpenCapture {
 public:
  // By value, the one that its readers take instead.
  using Substitutes = std::unordered_map<ValueId, ValueId>;

  OpenCapture();
  OpenCapture(const OpenCapture&) = delete;
  OpenCapture& operator=(const OpenCapture&) = delete;
  ~OpenCapture();

  // The one that this thread's ops go to. Null in eager mode, and inside any other capture.
  static OpenCapture* current();
  // Sends this thread's ops to `next`, or runs them at once if it is null.
  static void resume(OpenCapture* next);

  Capture& capture() { return *capture_; }
  // The graph of these outputs and updates, with only the inputs that they need.
  Graph cut(std::span<const ValueId> outputs, std::span<const Update> updates, const Substitutes& substitutes) const;

 private:
  std::unique_ptr<Capture> capture_;
};

// Sets what `Capture::current` gives, and returns the one before.
Capture* exchange_capture(Capture* capture);

}  // namespace sampan
