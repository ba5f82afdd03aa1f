// Programs written for Paddle include this too.
#pragma once

#include "paddle_inference_api.h"
