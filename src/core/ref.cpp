#include "sampan/ref.h"

namespace sampan {

void RefCounted::release() const noexcept {
  // The last owner races with nobody, so it skips the atomic write.
  if (use_count() == 1 || count_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
}

void Chained::destroy() const {
  thread_local struct {
    const Chained* waiting = nullptr;
    bool draining = false;
  } queue;
  next_to_free_ = std::exchange(queue.waiting, this);
  if (std::exchange(queue.draining, true)) return;
  while (queue.waiting != nullptr) delete std::exchange(queue.waiting, queue.waiting->next_to_free_);
  queue.draining = false;
}

}  // namespace sampan
