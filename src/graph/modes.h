#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "graph/op.h"

// NOTE [Op modes]
// A thread may ask `apply` to cast each op's inputs for mixed precision, and to show each op to an observer. Both
// concern the ops that a program calls: they are off inside an op, so a body or a trace sees the dtypes it was given.
// The backward pass and a graph that is run or built from a file have their dtypes already, and are not cast either.
namespace sampan {

// The dtypes that ops compute in. Only float32, float16 and bfloat16 tensors are cast.
class Autocast {
 public:
  struct Rule {
    DType dtype = DType::kFloat32;
    // So many leading inputs are cast. Masks and the parameters of norms come after them.
    int inputs = kAllInputs;
  };
  static constexpr int kAllInputs = 1 << 16;

  // Elementwise ops that have no rule take the second dtype, if there is one.
  Autocast(std::unordered_map<std::string, Rule> rules, std::optional<DType> elementwise)
      : rules_(std::move(rules)), elementwise_(elementwise) {}

  std::optional<Rule> rule_for(const Op& op);
  Tensors cast_inputs(const Call& call);

 private:
  std::unordered_map<std::string, Rule> rules_;
  std::optional<DType> elementwise_;
  // Each op's name is looked up once.
  std::unordered_map<const Op*, std::optional<Rule>> seen_;
};

class OpObserver {
 public:
  virtual ~OpObserver() = default;
  // Called after an op has computed its outputs.
  virtual void operator()(const Call& call, const Tensors& outputs) = 0;
};

// Each sets this thread's mode, which may be null, and returns the one before.
std::shared_ptr<Autocast> exchange_autocast(std::shared_ptr<Autocast> autocast);
std::shared_ptr<OpObserver> exchange_observer(std::shared_ptr<OpObserver> observer);
bool is_autocasting();
// The dtype in which `op` should give its result for an input of `dtype`, for a function that casts around its op.
DType autocast_dtype(const Op& op, DType dtype);

// All that `apply` reads while no mode is on.
extern constinit thread_local bool has_op_modes;
Tensors apply_in_modes(const Call& call);

// While it lives, this thread's ops are not cast, and unless `observed` they are not observed.
class PlainOps {
 public:
  explicit PlainOps(bool observed = false) : suspends_(has_op_modes) {
    if (!suspends_) return;
    autocast_ = exchange_autocast(nullptr);
    if (!observed) observer_ = exchange_observer(nullptr);
  }
  PlainOps(const PlainOps&) = delete;
  PlainOps& operator=(const PlainOps&) = delete;
  ~PlainOps() {
    if (!suspends_) return;
    exchange_autocast(std::move(autocast_));
    if (observer_) exchange_observer(std::move(observer_));
  }

 private:
  bool suspends_;
  std::shared_ptr<Autocast> autocast_;
  std::shared_ptr<OpObserver> observer_;
};

}  // namespace sampan
