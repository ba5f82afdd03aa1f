/* Paddle's C inference API, in C99, on libsampan_inference. Each function does what its C++ namesake does.
 *
 * A call that fails prints the cause to stderr, keeps it for PD_GetLastError, and returns NULL, 0 or FALSE.
 * What is marked __pd_give is the caller's to destroy, and a call destroys what it marks __pd_take. */
#pragma once

#include "pd_common.h"
#include "pd_config.h"
#include "pd_predictor.h"
#include "pd_tensor.h"
#include "pd_types.h"
#include "pd_utils.h"
