#pragma once

#include "backends/cpu/isa/recurrent_table.h"

namespace sampan::cpu::isa {

float ctc_loss(const CtcSample& sample);
bool ctc_loss_grad(const CtcSample& sample, float loss_grad, float* logits_grad);

}  // namespace sampan::cpu::isa
