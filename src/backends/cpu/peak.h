#pragma once

namespace sampan::cpu {

// The float32 operations a second that the thread pool can do at most, measured in about a tenth of a second.
double peak_flops();

}  // namespace sampan::cpu
