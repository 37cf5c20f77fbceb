// Tells, from PyTorch's conventions for names, a layer that a plugin would skip from an extra that does no harm.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "abi/checkpoint.h"

namespace tf::core {

// The names of the `unknown` tensors that are part of the network which the `computed` ones make up. Such a tensor
// shares a module with a computed one, or lies in the trunk: the module that holds a numbered list of computed layers.
// With `is_one_network`, the whole file is the trunk. Buffers, towers and heads for drafting are never part of it.
std::vector<std::string> among_layers(std::span<const tf_tensor* const> unknown,
                                      std::span<const tf_tensor* const> computed, bool is_one_network);

}  // namespace tf::core
