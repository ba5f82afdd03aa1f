#include "backends/cpu/isa/convolution_weights.h"
#include "backends/cpu/isa/layers.h"

namespace sampan::cpu::isa {

void run_chain(std::span<const ChainLink> links) {
  Scratch source;
  for (const ChainLink& link : links) {
    LayerCall call = link.call;
    const Window& window = call.window;
    Scratch result;
    if (call.x == nullptr) call.x = source.as<float>();
    if (call.y == nullptr) {
      result = floats(window.batch * window.height.output * window.width.output * window.out_channels);
      call.y = result.as<float>();
    }
    link.layer->run(call);
    source = std::move(result);
  }
}

}  // namespace sampan::cpu::isa
