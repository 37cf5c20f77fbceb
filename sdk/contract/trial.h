// One run of a case's body, at one shape and for one gate. The body is a straight line:
//
//     make values  ->  input(), output(), state()  ->  run()  ->  check() or judge()
//
// and is the same for every gate: each call does what the gate needs of it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/base/noise.h"
#include "sdk/contract/case.h"
#include "sdk/contract/table.h"

namespace tf::sdk::contract {

class Buffer;
class Rig;
struct Evidence;

// The kernel is wrong. Anything else that a body throws is an error of the case.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Gives one output. Each thread works on a copy, so a mutable lambda may remember what its last call worked out.
using Reference = std::function<Expected(uint32_t row, uint32_t column)>;
// For a formula that gives a whole row at little more than the cost of one output.
Reference row_by_row(std::function<std::vector<Expected>(uint32_t row)> formula);
// What is wrong with a row; empty if nothing is.
using Rule = std::function<std::string(uint32_t row)>;

struct Output {
  const char* name = "output";
  Precision precision{};
  double cost = 1;         // the reference's multiply-adds an output; past 10^8 in all, outputs are sampled
  bool by_column = false;  // the order in which the reference would like to be asked
  bool per_row = true;     // its rows are the shape's; false for a state or a cache, which the rows gate passes over
};

class Trial {
 public:
  Trial(Rig& rig, const Case& entry, Gate gate, const Shape& shape, uint32_t first_row, bool in_prompt,
        Evidence& evidence);
  ~Trial();

  const Shape& shape() const { return shape_; }
  // The shape's rows are these of an endless sequence. It is 0 but in the rows gate.
  uint32_t first_row() const { return first_row_; }
  // For a kernel of both roles: the rows are too many for a round, or were cut from such a prompt.
  bool in_prompt() const { return in_prompt_; }
  bool on_cuda() const { return case_.where == Where::kCuda; }
  bool tests_replacement() const { return case_.tests_replacement; }
  // Whether this is the sums gate, for which the body makes every sum exact and calls replay().
  bool exact_sums() const { return gate_ == Gate::kSums; }
  Rig& rig() const { return rig_; }

  // Values depend on the run's seed, the case, `name` and their place alone.
  uint64_t seed(std::string_view name) const;
  // Rows [first, first + count) of a uniform table.
  Table random(std::string_view name, uint32_t count, uint32_t width, float low, float high, uint32_t first = 0) const;
  // One for each of the shape's rows.
  Table rows(std::string_view name, uint32_t width, float low, float high) const {
    return random(name, shape_.rows, width, low, high, first_row_);
  }
  // In the non-finite gate, puts NaN and infinities in the first four rows.
  void plant(Table& table) const;
  void round(Table& table, Type type) const;

  // For the sums gate: integers up to `largest` whose products with `weights` add up to about 2^20 units and then
  // cancel, but for 8 that are off by one. The weights repeat, and are small multiples of a power of two.
  std::vector<float> cancelling(std::span<const float> weights, uint32_t index, float largest = 255) const;
  // For the sums gate, before run(): one output's terms, and how it follows from their sum. May be called for several.
  void replay(std::span<const float> terms, const Precision& precision,
              const std::function<double(double)>& finish = {});

  // Each is an allocation of its own between guards. An output starts every launch as 0xFF bytes, scratch as `fill`,
  // and a state, which is what a kernel changes in place, as given.
  Tensor input(const Table& table, Layout layout = Layout::kDense);
  Tensor output(uint32_t rows, uint32_t width, Layout layout = Layout::kDense);
  Tensor state(const Table& table, Layout layout = Layout::kDense);
  void* scratch(size_t bytes, uint8_t fill = 0);
  template <typename T>
  T* input(const std::vector<T>& values) {
    return static_cast<T*>(input_bytes(values.data(), values.size() * sizeof(T)));
  }
  // An input that outlives the trial.
  void watch(const std::shared_ptr<Buffer>& buffer);

  // Launches as often as the gate needs, waits, and looks at the guards. A case that `replaces` gives the originals
  // too.
  void run(const std::function<void()>& launch, const std::function<void()>& originals = {});

  Table read(const Tensor& tensor) const;
  void check(const Table& got, const Output& output, const Reference& reference);
  void check(const Tensor& got, const Output& output, const Reference& reference) {
    check(read(got), output, reference);
  }
  // For outputs that follow a rule rather than a formula. `cost` is a row's.
  void judge(const Table& got, double cost, const Rule& rule);

 private:
  void* input_bytes(const void* bytes, size_t count);
  Tensor place(const Table& table, Layout layout, bool changes);
  void launch_once(const std::function<void()>& launch);
  void require_telling_sums() const;

  Rig& rig_;
  const Case& case_;
  const Gate gate_;
  const Shape shape_;
  const uint32_t first_row_;
  const bool in_prompt_;
  Evidence& evidence_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

// Number `index` of the sequence that `seed` names.
inline uint64_t random_bits(uint64_t seed, uint64_t index) { return mix(seed + (index + 1) * 0x9E3779B97F4A7C15); }

}  // namespace tf::sdk::contract
