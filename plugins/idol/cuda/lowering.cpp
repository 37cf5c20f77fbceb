// A VAE's layers as ops, with the copies at either end.
#include <span>

#include "plugins/idol/cuda/builder.h"
#include "plugins/idol/ops/rows.h"
#include "sdk/program/cuda_turns.h"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::check;

void download(const Queue& queue, const void* from, void* to, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, queue.stream), "fetching a result");
  check(cudaStreamSynchronize(queue.stream), "running the VAE");
}

class Lowering {
 public:
  Lowering(Builder& build, const StageSink& stages) : build_(build), stages_(stages) {}

  void encode(const Vae& vae, const Encoding& job) {
    const Shape shape{job.size, 3};
    x_ = {build_.reuse<uint8_t>(current_, shape.values()), shape, Form::kPicture};
    send(job.pixels, x_.data, shape.values());
    lower(vae.encoder);
    make_rows(vae, job);
  }

  void decode(const Vae& vae, const Decoding& job) {
    const Shape shape{{job.size.width / vae.scale, job.size.height / vae.scale}, vae.latent_channels};
    x_ = {build_.reuse(current_, shape.values()), shape};
    send(job.latent, x_.data, x_.bytes());
    lower(vae.decoder);
    fetch(x_.data, job.picture, x_.bytes());
  }

 private:
  void add_task(std::string name, std::function<void(const Queue&)> run) {
    build_.steps.push_back(sdk::cuda::task(std::move(name), 0, std::move(run)));
  }

  void send(const void* from, void* to, size_t bytes) {
    add_task("send", [=](const Queue& queue) {
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, queue.stream), "sending an input");
    });
  }

  void fetch(const void* from, void* to, size_t bytes) {
    add_task("fetch", [=](const Queue& queue) { download(queue, from, to, bytes); });
  }

  void lower(std::span<const Step> steps) {
    for (size_t i = 0; i < steps.size(); ++i) {
      const auto* norm = std::get_if<Norm>(&steps[i].op);
      const auto* next = i + 1 < steps.size() ? std::get_if<Conv>(&steps[i + 1].op) : nullptr;
      if (norm != nullptr && next != nullptr && steps[i].stage.empty()) {
        lower(*next, norm);
        ++i;
      } else {
        std::visit([&](const auto& op) { lower(op); }, steps[i].op);
      }
      if (stages_ && !steps[i].stage.empty()) report(steps[i].stage);
    }
  }

  // The input of `conv`, made in the spare region.
  Value prepare(const Conv& conv, const Value& x, const Norm* norm) {
    return build_.prepare(x, norm, norm != nullptr ? Apply::kNormSilu : Apply::kCopy, build_.form_for(conv),
                          build_.reuse(spare_, x.shape.values()));
  }

  float* output_in(Region region, const Conv& conv) {
    return build_.reuse(region, output_shape(conv, x_.shape).values());
  }

  void lower(const Conv& conv, const Norm* norm = nullptr, bool summarised = true) {
    const bool reads_x = norm == nullptr && build_.form_for(conv) == Form::kFloats;
    const Value input = reads_x ? x_ : prepare(conv, x_, norm);
    if (reads_x) std::swap(current_, spare_);
    x_ = build_.convolve(conv, input, {.values = output_in(current_, conv), .summarised = summarised});
  }

  void lower(const Norm& norm) {
    std::swap(current_, spare_);
    x_ = build_.prepare(x_, &norm, Apply::kNormSilu, Form::kFloats, build_.reuse(current_, x_.shape.values()));
  }

  void lower(const Residual& block) {
    const Value input = prepare(block.conv1, x_, &block.norm1);
    const Value hidden = build_.convolve(block.conv1, input, {output_in(kHidden, block.conv1)});
    if (block.has_shortcut()) lower(block.shortcut, nullptr, false);
    x_ =
        build_.convolve(block.conv2, prepare(block.conv2, hidden, &block.norm2), {.values = x_.floats(), .adds = true});
  }

  void lower(const Attention& attention) { x_ = attend(build_, attention, x_, spare_); }

  void report(const std::string& stage) {
    add_task(stage, [x = x_, stage, sink = stages_](const Queue& queue) {
      std::vector<float> values(x.shape.values());
      download(queue, x.data, values.data(), x.bytes());
      sink(stage, x.shape, values);
    });
  }

  void make_rows(const Vae& vae, const Encoding& job) {
    sdk::Arena& weights = build_.memory.weights;
    const auto statistics = [&vae, set = job.weights] { return vae.statistics(set); };
    const auto* mean = build_.upload<float>(weights, vae.row_width(), [=] { return statistics().mean; });
    const auto* deviation = build_.upload<float>(weights, vae.row_width(), [=] { return statistics().deviation; });
    float* noise = build_.reuse(kHidden, x_.shape.values() / 2);
    if (job.noise != nullptr) send(job.noise, noise, x_.bytes() / 2);
    const auto patches = static_cast<uint32_t>(x_.shape.size.pixels() / (vae.patch * vae.patch));
    const size_t values = (size_t{job.zero_rows} + patches) * vae.row_width();
    float* rows = build_.reuse(spare_, values);
    build_.add_op(0, ConditionRows{x_.floats(), job.noise != nullptr ? noise : nullptr, x_.shape.size.width,
                                   vae.latent_channels, vae.patch, mean, deviation, job.zero_rows, patches, rows});
    fetch(rows, job.rows, values * sizeof(float));
  }

  Builder& build_;
  const StageSink& stages_;
  Value x_;
  Region current_ = kFirst;  // x_ is at its start
  Region spare_ = kSecond;
};

}  // namespace

void lower(Builder& build, const Vae& vae, const Encoding& job) { Lowering(build, job.stages).encode(vae, job); }
void lower(Builder& build, const Vae& vae, const Decoding& job) { Lowering(build, job.stages).decode(vae, job); }

}  // namespace tf::idol::cuda
