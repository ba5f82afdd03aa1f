#pragma once

#include "autograd/node.h"

// NOTE [Row gradients]
// The gradient of a few rows of a large table is stored as those rows and their ids, so that an optimizer can step them
// alone. Reading it as a tensor adds them into a dense one, but the ids stay until the gradient is cleared or something
// dense is added: looking at a gradient, or clipping it, does not change which rows count as touched.
namespace sampan {

// `embedding(ids, table)`, whose gradient `backward` stores by rows if the table is a leaf.
Tensor embedding_by_rows(const Tensor& ids, const Tensor& table);

// The distinct ids of the rows that x's gradient touches, and those rows. Empty unless all of it was stored by rows.
Tensors row_gradient(const Tensor& x);

// Adds the rows that have not yet been added to the watch's dense gradient.
void densify(Watch& watch, const Spec& spec);

}  // namespace sampan
