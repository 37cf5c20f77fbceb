// Matrix products, shared out among a pool's threads.
#pragma once

#include <span>

#include "sdk/model/model.h"
#include "sdk/targets/cpu/mixer.h"

namespace tf::sdk::cpu {

// y = x * weight^T.
struct Product {
  const Matrix* weight;
  Rows x;
  Rows y;
};

// The weights all have one shape.
void multiply(ThreadPool& pool, std::span<const Product> products);

inline void multiply(ThreadPool& pool, const Matrix& weight, Rows x, Rows y) {
  const Product product{&weight, x, y};
  multiply(pool, {&product, 1});
}

}  // namespace tf::sdk::cpu
