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

  pool.split(products.size() * panels, panel_cost, [&](Range tasks) {
    // Neighbouring panels of a product go in one call, which reads its activations once for them all.
    for (size_t task = tasks.begin; task < tasks.end;) {
      const Product& product = products[task / panels];
      const size_t first = task % panels;
      const size_t count = std::min(panels - first, tasks.end - task);
      const size_t end = std::min<size_t>((first + count) * kLinearPanelRows, shape.rows);
      linear(*product.weight, {first * kLinearPanelRows, end}, product.x, product.y);
      task += count;
    }
  });
}

}  // namespace tf::sdk::cpu
