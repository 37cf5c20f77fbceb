#include "sdk/targets/cpu/products.h"

#include <algorithm>

#include "sdk/ops/linear/cpu.h"

namespace tf::sdk::cpu {

void multiply(ThreadPool& pool, std::span<const Product> products) {
  const Matrix& shape = *products.front().weight;
  const size_t panels = (shape.rows + kLinearPanelRows - 1) / kLinearPanelRows;
  size_t rows = 0;
  for (const Product& product : products) rows += product.x.count;
  const size_t panel_cost = kLinearPanelRows * shape.cols * (rows / products.size() + 1);

  pool.for_each(products.size() * panels, panel_cost, [&](size_t task) {
    const Product& product = products[task / panels];
    const size_t first = task % panels * kLinearPanelRows;
    linear(*product.weight, {first, std::min<size_t>(first + kLinearPanelRows, shape.rows)}, product.x, product.y);
  });
}

}  // namespace tf::sdk::cpu
