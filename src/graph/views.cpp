#include "graph/views.h"

#include <algorithm>
#include <vector>

#include "graph/apply.h"
#include "graph/history.h"
#include "sampan/autograd.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

std::vector<const ViewLink*> chain_from_root(const ViewLink& last) {
  std::vector<const ViewLink*> chain;
  for (const ViewLink* link = &last; link != nullptr; link = link->parent.get()) chain.push_back(link);
  std::ranges::reverse(chain);
  return chain;
}

Tensor with_shape(const Tensor& x, const Shape& shape) { return x.shape() == shape ? x : reshape(x, shape); }

}  // namespace

ViewLink* view_link(const Tensor& x) {
  TensorState& state = state_of(x);
  auto* link = static_cast<ViewLink*>(state.view.get());
  if (link == nullptr || !state.storage || state.storage == state_of(link->root).storage) return link;
  state.view = {};
  return nullptr;
}

void link_view(const Call& call, const Tensor& view) {
  const Ref<ViewLink> link = make_ref<ViewLink>();
  link->parent = Ref<ViewLink>(view_link(call.input()));
  link->root = link->parent ? link->parent->root : call.input();
  link->root_shape = link->parent ? link->parent->root_shape : call.input().shape();
  link->op = &call.op;
  link->attributes = Attributes(call.attributes);
  link->rewrites_seen = state_of(link->root).rewrites;
  state_of(view).view = link;
}

void refresh_stale_view(const Tensor& x) {
  ViewLink* link = view_link(x);
  if (link == nullptr || link->rewrites_seen == state_of(link->root).rewrites) return;
  link->rewrites_seen = state_of(link->root).rewrites;
  const GradMode recording(true);
  Tensor fresh = with_shape(x.has_data() ? without_data(link->root) : link->root, link->root_shape);
  for (const ViewLink* step : chain_from_root(*link)) fresh = apply(*step->op, {fresh}, step->attributes.ref());
  if (x.has_data()) return adopt_history(x, fresh);
  state_of(x).captured = state_of(fresh).captured;
}

Tensor written_root(const ViewLink& view, const Tensor& root, Tensor value) {
  const std::vector<const ViewLink*> chain = chain_from_root(view);
  std::vector<Tensor> parents{with_shape(root, view.root_shape)};
  for (size_t i = 0; i + 1 < chain.size(); ++i) {
    parents.push_back(apply(*chain[i]->op, {parents.back()}, chain[i]->attributes.ref()));
  }
  for (size_t i = chain.size(); i-- > 0;) {
    const Op& op = *chain[i]->op;
    check(op.write_back != nullptr, op.name, "its result cannot be written in place; clone it first");
    value = op.write_back({op, {&parents[i], 1}, chain[i]->attributes.ref()}, value);
  }
  return with_shape(value, root.shape());
}

bool owns_memory_alone(const Tensor& x) {
  const Ref<Storage>& storage = state_of(x).storage;
  if (!storage || storage->is_exposed()) return false;
  const ViewLink* link = view_link(x);
  const bool root_is_private = link != nullptr && !link->parent && link->root.header()->use_count() == 1;
  return storage->use_count() == (root_is_private ? 2 : 1);
}

}  // namespace sampan
