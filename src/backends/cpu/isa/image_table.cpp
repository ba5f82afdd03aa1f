#include "backends/cpu/isa/image.h"

namespace sampan::cpu::isa {

const ImageKernels kImageKernels{
    .depthwise_forward = depthwise_forward,
    .depthwise_input_grad = depthwise_input_grad,
    .depthwise_weight_grad = depthwise_weight_grad,
    .channel_moments = channel_moments,
    .channel_grad_sums = channel_grad_sums,
    .channel_affine = channel_affine,
    .pool_float = {max_pool<float>, max_pool_grad<float>, average_pool<float>, average_pool_grad<float>},
    .pool_double = {max_pool<double>, max_pool_grad<double>, average_pool<double>, average_pool_grad<double>},
};

}  // namespace sampan::cpu::isa
