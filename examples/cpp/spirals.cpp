// Trains a small network to tell three interleaved spirals apart, with libsampan alone.
#include <sampan/autograd.h>
#include <sampan/ops/activation.h>
#include <sampan/ops/creation.h>
#include <sampan/ops/elementwise.h>
#include <sampan/ops/matmul.h>
#include <sampan/ops/movement.h>
#include <sampan/ops/optimizer.h>
#include <sampan/ops/random.h>
#include <sampan/ops/reduction.h>
#include <sampan/ops/softmax.h>
#include <sampan/ops/sorting.h>

#include <cmath>
#include <cstdio>
#include <numbers>

namespace {

using sampan::DType;
using sampan::Tensor;
using sampan::Tensors;

constexpr int kArms = 3;
constexpr int kWidth = 64;

struct Points {
  Tensor positions;
  Tensor arms;
};

Points draw_spirals(int count) {
  const Tensor arms = sampan::randint({count}, 0, kArms);
  const Tensor radius = sampan::uniform({count}, 0.2, 2);
  const Tensor turn = cast(arms, DType::kFloat32) * (2 * std::numbers::pi / kArms);
  const Tensor angle = turn + 3 * radius + sampan::normal({count}, 0, 0.2);
  return {sampan::stack({radius * cos(angle), radius * sin(angle)}, 1), arms};
}

class Network {
 public:
  Network() {
    add_layer(2, kWidth);
    add_layer(kWidth, kWidth);
    add_layer(kWidth, kArms);
  }

  Tensor operator()(Tensor x) const {
    for (int i = 0; i < parameters_.size(); i += 2)
      x = linear(i == 0 ? x : relu(x), parameters_[i], parameters_[i + 1]);
    return x;
  }

  void descend(const Tensor& loss) const {
    const Tensors gradients = sampan::grad({loss}, parameters_);
    for (int i = 0; i < parameters_.size(); ++i) {
      momentum_step(parameters_[i], gradients[i], velocities_[i], {.learning_rate = 0.05});
    }
  }

 private:
  void add_layer(int inputs, int outputs) {
    for (const Tensor& parameter :
         {sampan::normal({inputs, outputs}, 0, std::sqrt(2.0 / inputs)), sampan::zeros({outputs})}) {
      parameter.set_stop_gradient(false);
      parameters_.push_back(parameter);
      velocities_.push_back(zeros_like(parameter));
    }
  }

  Tensors parameters_;
  Tensors velocities_;
};

}  // namespace

int main() {
  sampan::seed(0);
  const Network network;
  for (int step = 1; step <= 500; ++step) {
    const Points batch = draw_spirals(128);
    const Tensor loss = mean(softmax_cross_entropy(network(batch.positions), batch.arms));
    network.descend(loss);
    if (step % 100 == 0) std::printf("step %d: loss %.4f\n", step, sampan::to_vector<float>(loss)[0]);
  }

  const sampan::GradMode no_grad(false);
  const Points unseen = draw_spirals(1000);
  const Tensor right = equal(argmax(network(unseen.positions), 1), unseen.arms);
  const float accuracy = sampan::to_vector<float>(mean(cast(right, DType::kFloat32)))[0];
  std::printf("accuracy on new points: %.1f%%\n", 100 * accuracy);
  return accuracy >= 0.97F ? 0 : 1;
}
