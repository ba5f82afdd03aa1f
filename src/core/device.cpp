#include "core/device.h"

namespace sampan {
namespace {

thread_local Device* chosen_device = nullptr;

}  // namespace

Device& current_device() { return chosen_device != nullptr ? *chosen_device : host_device(); }
void set_current_device(Device& device) { chosen_device = &device; }

}  // namespace sampan
