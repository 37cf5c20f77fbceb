#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "sdk/cuda/launch.h"
#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/rig.h"

namespace tf::sdk::test {
namespace {

// Lends memory full of NaNs, as the CPU's does.
class CudaDevice final : public TestDevice {
 public:
  CudaDevice(uint32_t threads, uint32_t compute_capability) : TestDevice(threads, "cuda", compute_capability) {
    for (cudaStream_t& stream : streams_) {
      cuda::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    }
  }
  ~CudaDevice() override {
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
  }

 private:
  void* allocate(uint32_t memory, uint64_t bytes) override {
    void* data = nullptr;
    cuda::check(memory == TF_MEMORY_PINNED ? cudaMallocHost(&data, bytes) : cudaMalloc(&data, bytes), "allocating");
    if (memory == TF_MEMORY_DEVICE) cuda::check(cudaMemset(data, 0xFF, bytes), "poisoning");
    cuda::check(cudaDeviceSynchronize(), "poisoning");
    return data;
  }
  void deallocate(uint32_t memory, void* data) override {
    (memory == TF_MEMORY_PINNED ? cudaFreeHost : cudaFree)(data);
  }
  void* stream(uint32_t index) override { return streams_.at(index); }

  std::array<cudaStream_t, 2> streams_{};
};

std::unique_ptr<TestDevice> open_cuda(uint32_t threads) {
  int major = 0;
  if (cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) != cudaSuccess) return nullptr;
  return std::make_unique<CudaDevice>(threads, 10 * major);
}

// As awkward as the kernels allow.
ModelShape awkward_cuda_shape() {
  ModelShape shape = awkward_shape();
  shape.mamba_head_dim = 12;
  shape.state_size = 20;
  shape.head_dim = 64;
  return shape;
}

// Its replies cross 8,192 tokens, where attention's splits first double.
Subject long_context() {
  return {"Long", &Target::cuda(), open_cuda, {.blocks = "M*", .max_context = 16384, .heads = 32}, 8150};
}

INSTANTIATE_TEST_SUITE_P(Cuda, TargetSuite,
                         testing::Values(Subject{"Bolt", &Target::cuda(), open_cuda, {}},
                                         Subject{"Awkward", &Target::cuda(), open_cuda, awkward_cuda_shape()},
                                         Subject{"Options", &Target::cuda(), open_cuda, {.blocks = "QXM", .latent = 0}},
                                         long_context()),
                         testing::PrintToStringParamName());

// CUDA rounds each product's input to bf16, by at most 2^-9 in the root mean square. No stage here is over 64 products
// deep, their errors add as squares, and a softmax or a gate may magnify them 4 times. A wrong kernel is off by 1/4 or
// more.
testing::AssertionResult near_the_cpus(const Stage& found, const std::vector<Stage>& of_cpu) {
  constexpr double kMostError = 0x1p-9 * 8 * 4;
  const auto wanted = std::ranges::find(of_cpu, found.name, &Stage::name);
  if (wanted == of_cpu.end() || wanted->values.size() != found.values.size() || wanted->width != found.width) {
    return testing::AssertionFailure() << "the CPU has no stage " << found.name << " of that shape";
  }
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < found.values.size(); ++i) {
    error += std::pow(found.values[i] - wanted->values[i], 2);
    size += std::pow(wanted->values[i], 2);
  }
  if (std::sqrt(error / size) <= kMostError) return testing::AssertionSuccess();
  return testing::AssertionFailure() << found.name << " is the first stage to differ, by " << std::sqrt(error / size)
                                     << " of its size; it starts " << found.values[0] << " against "
                                     << wanted->values[0];
}

// Whether the stage comes after a choice that the two targets made differently, as rounding may have them do.
bool after_another_choice(const Stage& stage, const std::vector<Stage>& of_cpu, const std::array<Tokens, 2>& drafts) {
  const auto alike = std::ranges::mismatch(drafts[0], drafts[1]).in1 - drafts[0].begin();
  if (stage.name == "draft.candidates") return std::ranges::find(of_cpu, stage) == of_cpu.end();
  if (stage.name == "draft.scores") return drafts[0] != drafts[1];
  return stage.name == "draft.step." + std::to_string(alike + 1) + ".input";
}

// Rows that are all multiples of one, so that rounding seldom reorders the candidates.
std::vector<float> head_of_rank_one(RandomWeights& random, const ModelShape& shape) {
  const std::vector<float> signs = random.floats(shape.hidden);
  std::vector<float> head;
  for (uint32_t id = 0; id < shape.vocab; ++id) {
    const auto size = static_cast<float>(id * 37 % shape.vocab) - static_cast<float>(shape.vocab) / 2;
    for (const float sign : signs) head.push_back(std::copysign(0x1p-10F, sign) * std::floor(size));
  }
  return head;
}

void compare_stages(ModelShape shape, DrafterKind kind) {
  shape.blocks = kind == DrafterKind::kMtp ? "M*-QX" : "M*-";
  shape.experts = shape.top_k;
  RandomWeights random(3);
  Model model = random_model(random, shape, kind);
  const std::vector<float> head = head_of_rank_one(random, shape);
  if (kind == DrafterKind::kLiLiCorr) {
    model.head.projection = {"head", Format::kF32, shape.vocab, shape.hidden,
                             reinterpret_cast<const std::byte*>(head.data())};
  }
  const TestDevice host;
  const auto card = open_cuda(1);
  Engine cpu(model, Target::cpu(), host.abi(), generate_config(2, 256, 256));
  Engine cuda(model, Target::cuda(), card->abi(), generate_config(2, 256, 256));

  std::array<Tokens, 2> drafts;
  int whole_comparisons = 0;
  const auto compare = [&](const std::function<void(Engine&)>& work) {
    const std::vector<Stage> of_cpu = traced(cpu, [&] { work(cpu); });
    const std::vector<Stage> of_cuda = traced(cuda, [&] { work(cuda); });
    ASSERT_EQ(of_cuda.size(), of_cpu.size());
    for (const Stage& stage : of_cuda) {
      if (after_another_choice(stage, of_cpu, drafts)) return;
      if (stage.name.ends_with(".experts")) continue;  // all of them, in some order
      ASSERT_TRUE(near_the_cpus(stage, of_cpu));
    }
    ++whole_comparisons;
  };
  for (Engine* engine : {&cpu, &cuda}) engine->open_lane(1);
  for (const uint32_t rows : {128, 70}) {
    const Tokens piece = random.tokens(rows, shape.vocab);
    ASSERT_NO_FATAL_FAILURE(compare([&](Engine& engine) { read_piece(engine, 1, piece); }));
  }
  ASSERT_NO_FATAL_FAILURE(compare([&](Engine& engine) {
    run_round(engine, {{1, {4, 5, 6}}});
    engine.keep(1, 2);
  }));
  whole_comparisons = 0;
  for (int32_t pending = 0; pending < 16; ++pending) {
    const Ask ask{1, pending, model.drafter.max_depth, {TF_SAMPLING_SIZE, 0, 1, 1, 0, static_cast<uint64_t>(pending)}};
    ASSERT_NO_FATAL_FAILURE(
        compare([&](Engine& engine) { drafts[&engine == &cpu ? 0 : 1] = propose(engine, {ask})[0]; }));
  }
  EXPECT_GT(whole_comparisons, 0) << "the two targets never chose alike";
}

TEST(CudaDrafters, FollowTheCpuStageByStage) {
  if (!open_cuda(1)) GTEST_SKIP() << "no CUDA device";
  for (const DrafterKind kind : kDrafterKinds) {
    for (const ModelShape& shape : {ModelShape{}, awkward_cuda_shape()}) {
      SCOPED_TRACE(testing::Message() << name_of(kind) << ", hidden " << shape.hidden);
      compare_stages(shape, kind);
    }
  }
}

// Lists of all tokens on every row overflow the staging buffer many times.
TEST(CudaSteering, ChangesTheDrawsOfItsRowsAndNoLogit) {
  const auto card = open_cuda(1);
  if (!card) GTEST_SKIP() << "no CUDA device";
  RandomWeights random(5);
  const ModelShape shape;
  Engine engine(random_model(random, shape), Target::cuda(), card->abi(), generate_config(1, 256, 256));
  const Tokens tokens = random.tokens(kMaxWindowRows, shape.vocab);
  engine.open_lane(0);
  const Logits plain = run_round(engine, {{0, tokens}})[0];

  Tokens all(shape.vocab);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<float> penalties(shape.vocab, 1.5F);
  const std::vector<float> biases = random.floats(shape.vocab);
  const std::vector<uint32_t> mask((shape.vocab + 31) / 32, 0x01010102);
  const tf_steering listed{TF_STEERING_SIZE, shape.vocab, all.data(), penalties.data(), biases.data(), nullptr};
  const tf_steering masked{TF_STEERING_SIZE, 0, nullptr, nullptr, nullptr, mask.data()};
  std::vector<const tf_steering*> steering;
  for (uint32_t row = 0; row < tokens.size(); ++row) {
    steering.push_back(row % 3 == 0 ? &listed : row % 3 == 1 ? &masked : nullptr);
  }
  const tf_sampling greedy{TF_SAMPLING_SIZE, 0, 0, 1, 0, 0};
  Logits logits(plain.size());
  for (float* wanted : {logits.data(), static_cast<float*>(nullptr)}) {
    Tokens drawn(tokens.size());
    const tf_window window{TF_WINDOW_SIZE, 0,      kMaxWindowRows,  tokens.data(), &greedy,
                           drawn.data(),   wanted, steering.data(), nullptr};
    engine.close_lane(0);
    engine.open_lane(0);
    engine.submit(std::array{&window});
    engine.collect();
    EXPECT_EQ(logits, plain);
    for (uint32_t row = 0; row < tokens.size(); ++row) {
      const auto own = std::span(plain).subspan(size_t{row} * shape.vocab, shape.vocab);
      EXPECT_EQ(drawn[row], host_sample(own, greedy, row + 1, steering[row])) << "row " << row;
    }
  }
}

// A plugin's own op may hold a Linear whose plan() nobody calls.
struct HeldLinear {
  static constexpr const char* kName = "held_linear";
  Linear linear;
};

void run(const cuda::Queue& queue, const Pass& pass, const HeldLinear& op) { cuda::run(queue, pass, op.linear); }

struct Product {
  Matrix matrix;
  bool is_held;

  void lower(Builder& build, const Operand& input, const Rows& output) const {
    Linear linear = build.linear(matrix, input);
    linear.epilogue = Epilogue::kAdd;
    linear.sums = output;
    is_held ? build.add("product", HeldLinear{linear}) : build.add("product", linear);
  }
};

TEST(CudaLinear, GivesALargePromptTheSameBitsWithoutItsPlan) {
  const auto card = open_cuda(1);
  if (!card) GTEST_SKIP() << "no CUDA device";
  RandomWeights random(7);
  const ModelShape shape{.blocks = "-*"};
  Model model = random_model(random, shape);
  const Matrix matrix = random.matrix(Format::kBF16, shape.hidden, shape.hidden);
  const Tokens prompt = random.tokens(4000, shape.vocab);
  const auto logits = [&](bool is_held) {
    model.blocks[0].mixer = Product{matrix, is_held};
    Engine engine(model, Target::cuda(), card->abi(), generate_config(1, 4096, 4096, 4096));
    engine.open_lane(0);
    read_piece(engine, 0, prompt);
    return run_round(engine, {{0, {1}}})[0];
  };
  EXPECT_EQ(logits(true), logits(false));
}

testing::AssertionResult plan_is_refused(const ModelShape& shape, std::initializer_list<std::string_view> words) {
  RandomWeights random(1);
  const Model model = random_model(random, shape);
  return refuses([&] { make_plan(model, Target::cuda()); }, TF_UNSUPPORTED, words);
}

TEST(CudaPlan, NamesTheKernelThatIsMissing) {
  EXPECT_TRUE(plan_is_refused({.blocks = "*", .head_dim = 40}, {"no CUDA kernel", "attention", "40"}));
  EXPECT_TRUE(plan_is_refused({.blocks = "M", .state_size = 19}, {"no CUDA kernel", "state size 19"}));
  EXPECT_TRUE(plan_is_refused({.blocks = "M", .conv_taps = 5}, {"no CUDA kernel", "conv", "5"}));
  EXPECT_TRUE(plan_is_refused({.blocks = "E", .experts = 40, .top_k = 33}, {"no CUDA kernel", "routing", "33"}));
}

}  // namespace
}  // namespace tf::sdk::test
