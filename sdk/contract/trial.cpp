// A trial's values, buffers and launches.
#include "sdk/contract/trial.h"

#include <algorithm>
#include <limits>

#include "sdk/contract/evidence.h"
#include "sdk/contract/rig.h"

namespace tf::sdk::contract {
namespace {

using Buffers = std::vector<std::shared_ptr<Buffer>>;
using Contents = std::vector<std::vector<std::byte>>;

uint64_t hash(uint64_t seed, std::string_view text) {
  for (const char c : text) seed = random_bits(seed, static_cast<unsigned char>(c));
  return seed;
}

Layout on_target(Layout layout, bool on_cuda) { return on_cuda || layout < Layout::kRows ? layout : Layout::kDense; }

Contents contents(const Buffers& buffers, Buffer::Use use) {
  Contents all;
  for (const auto& buffer : buffers) {
    if (buffer->use() == use) all.push_back(buffer->read());
  }
  return all;
}

void require_same(const Contents& before, const Contents& after, const std::string& what, const std::string& how) {
  const auto [one, other] = std::ranges::mismatch(before, after);
  if (one == before.end()) return;
  const auto at = std::ranges::mismatch(*one, *other).in1 - one->begin();
  throw Failure(what + " " + std::to_string(one - before.begin()) + " " + how + ", first at byte " +
                std::to_string(at));
}

}  // namespace

Trial::Trial(Rig& rig, const Case& entry, Gate gate, const Shape& shape, uint32_t first_row, bool in_prompt,
             Evidence& evidence)
    : rig_(rig),
      case_(entry),
      gate_(gate),
      shape_(shape),
      first_row_(first_row),
      in_prompt_(in_prompt),
      evidence_(evidence) {}

Trial::~Trial() = default;

uint64_t Trial::seed(std::string_view name) const { return hash(mix(hash(rig_.seed(), case_.name)), name); }

Table Trial::random(std::string_view name, uint32_t count, uint32_t width, float low, float high,
                    uint32_t first) const {
  Table table(count, width);
  const uint64_t key = seed(name);
  rig_.split(count, size_t{16} * width, [&](cpu::Range range) {
    for (size_t i = range.begin * width; i < range.end * width; ++i) {
      const uint64_t bits = random_bits(key, size_t{first} * width + i);
      table.values[i] = low + (high - low) * (static_cast<float>(static_cast<int32_t>(bits >> 40)) * 0x1p-24F);
    }
  });
  return table;
}

void Trial::plant(Table& table) const {
  if (gate_ != Gate::kNonFinite) return;
  if (table.rows < 4) throw std::logic_error("non-finite values are planted in four rows");
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  table[0][table.width / 3] = std::numeric_limits<float>::quiet_NaN();
  table[1][table.width / 2] = kInfinity;
  table[2].back() = -kInfinity;
  table[3].front() = kInfinity;
  table[3].back() = -kInfinity;
  evidence_.planted = true;
}

void Trial::round(Table& table, Type type) const {
  rig_.split(table.values.size(), 16, [&](cpu::Range range) {
    for (size_t i = range.begin; i < range.end; ++i) table.values[i] = round_to(type, table.values[i]);
  });
}

Tensor Trial::place(const Table& table, Layout layout, bool changes) {
  Tensor tensor{nullptr, table.rows, table.width, on_target(layout, on_cuda())};
  const size_t row_bytes = tensor.row_bytes();
  std::vector<std::byte> bytes(table.rows * row_bytes);
  rig_.split(table.rows, 4 * row_bytes, [&](cpu::Range range) {
    for (size_t row = range.begin; row < range.end; ++row) pack_row(tensor, table[row], &bytes[row * row_bytes]);
  });
  if (changes) {
    tensor.data = output(table.rows, table.width, layout).data;
    buffers_.back()->start_as(std::move(bytes));
  } else {
    tensor.data = input_bytes(bytes.data(), bytes.size());
  }
  return tensor;
}

Tensor Trial::input(const Table& table, Layout layout) { return place(table, layout, false); }

Tensor Trial::state(const Table& table, Layout layout) { return place(table, layout, true); }

void* Trial::input_bytes(const void* bytes, size_t count) {
  watch(std::make_shared<Buffer>(rig_, Buffer::Use::kInput, count));
  rig_.copy(buffers_.back()->data(), bytes, count);
  return buffers_.back()->data();
}

Tensor Trial::output(uint32_t rows, uint32_t width, Layout layout) {
  Tensor tensor{nullptr, rows, width, on_target(layout, on_cuda())};
  watch(std::make_shared<Buffer>(rig_, Buffer::Use::kOutput, rows * tensor.row_bytes()));
  tensor.data = buffers_.back()->data();
  return tensor;
}

void* Trial::scratch(size_t bytes, uint8_t fill) {
  watch(std::make_shared<Buffer>(rig_, Buffer::Use::kScratch, bytes, fill));
  return buffers_.back()->data();
}

void Trial::watch(const std::shared_ptr<Buffer>& buffer) { buffers_.push_back(buffer); }

void Trial::launch_once(const std::function<void()>& launch) {
  for (const auto& buffer : buffers_) {
    if (buffer->use() != Buffer::Use::kInput) buffer->reset();
  }
  launch();
  rig_.finish();
  ++evidence_.launches;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers_[i]->guards_whole()) throw Failure("a guard of buffer " + std::to_string(i) + " was overwritten");
  }
}

void Trial::run(const std::function<void()>& launch, const std::function<void()>& originals) {
  if (case_.replaces.empty() == static_cast<bool>(originals)) {
    throw std::logic_error("run() takes the originals exactly when the case `replaces` some");
  }
  if (gate_ == Gate::kSums) require_telling_sums();

  if (gate_ == Gate::kRepeat) {
    const Contents inputs = contents(buffers_, Buffer::Use::kInput);
    launch_once(launch);
    const Contents first = contents(buffers_, Buffer::Use::kOutput);
    for (int again = rig_.small() && on_cuda() ? 1 : 4; again > 0; --again) {
      launch_once(launch);
      require_same(first, contents(buffers_, Buffer::Use::kOutput), "output", "changed between launches");
    }
    require_same(inputs, contents(buffers_, Buffer::Use::kInput), "input", "was written");
  } else if (originals && (gate_ == Gate::kShapes || gate_ == Gate::kNonFinite)) {
    launch_once(originals);
    const Contents wanted = contents(buffers_, Buffer::Use::kOutput);
    launch_once(launch);
    require_same(wanted, contents(buffers_, Buffer::Use::kOutput), "output", "is not that of the kernels it replaces");
  } else {
    launch_once(launch);
  }
}

Table Trial::read(const Tensor& tensor) const {
  const size_t row_bytes = tensor.row_bytes();
  const auto bytes = std::make_unique_for_overwrite<std::byte[]>(tensor.rows * row_bytes);
  rig_.copy(bytes.get(), tensor.data, tensor.rows * row_bytes);
  Table table(tensor.rows, tensor.width);
  rig_.split(table.rows, 4 * row_bytes, [&](cpu::Range range) {
    for (size_t row = range.begin; row < range.end; ++row) {
      // A non-finite row may spoil its own padding, since zero times infinity is NaN.
      if (unpack_row(tensor, &bytes[row * row_bytes], table[row]) || gate_ == Gate::kNonFinite) continue;
      throw Failure("the padding of row " + std::to_string(row) + " is not zero");
    }
  });
  return table;
}

}  // namespace tf::sdk::contract
