// A VAE's steps as launches, with the copies at either end.
#include <span>

#include "plugins/idol/cuda/builder.h"
#include "plugins/idol/ops/rows/cuda.h"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::check;

constexpr Place kHidden{Region::kHidden};

void download(const Machine& m, Place from, void* to, size_t bytes) {
  check(cudaMemcpyAsync(to, m.at(from), bytes, cudaMemcpyDeviceToHost, m.queue.stream), "fetching a result");
  check(cudaStreamSynchronize(m.queue.stream), "running the VAE");
}

class Lowering {
 public:
  Lowering(Arithmetic arithmetic, const StageSink& stages) : builder_(arithmetic), stages_(stages) {}

  Program encode(const Vae& vae, const Encoding& job) && {
    x_.shape = {job.size, 3};
    upload(job.pixels, x_.place, x_.shape.values());
    is_picture_ = true;
    lower(vae.encoder);
    make_rows(vae, job);
    return std::move(builder_).finish();
  }

  Program decode(const Vae& vae, const Decoding& job) && {
    x_.shape = {{job.size.width / vae.scale, job.size.height / vae.scale}, vae.latent_channels};
    upload(job.latent, x_.place, x_.bytes());
    lower(vae.decoder);
    builder_.add(0, [x = x_, to = job.picture](const Machine& m) { download(m, x.place, to, x.bytes()); });
    return std::move(builder_).finish();
  }

 private:
  void upload(const void* from, Place to, size_t bytes) {
    builder_.reserve(to, bytes);
    builder_.add(0, [=](const Machine& m) {
      check(cudaMemcpyAsync(m.at(to), from, bytes, cudaMemcpyHostToDevice, m.queue.stream), "sending an input");
    });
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

  // The input of `conv`, which is x itself or is made in the spare region.
  Value input_for(const Conv& conv, const Value& x, const Norm* norm) {
    const Form form = builder_.form_for(conv);
    if (norm == nullptr && form == Form::kFloats) return x;
    return builder_.prepare(x, norm, norm != nullptr ? Apply::kNormSilu : Apply::kCopy, form, spare_);
  }

  void lower(const Conv& conv, const Norm* norm = nullptr, bool summarised = true) {
    const Value input = input_for(conv, x_, norm);
    if (input.place.region == x_.place.region) std::swap(x_.place, spare_);
    const Form form = std::exchange(is_picture_, false) ? Form::kPicture : builder_.form_for(conv);
    x_ = builder_.convolve(conv, input, form, {.place = x_.place, .summarised = summarised});
  }

  void lower(const Norm& norm) {
    x_ = builder_.prepare(x_, &norm, Apply::kNormSilu, Form::kFloats, std::exchange(spare_, Place(x_.place)));
  }

  void lower(const Residual& block) {
    const auto convolve = [&](const Conv& conv, const Value& x, const Norm& norm, Destination to) {
      return builder_.convolve(conv, input_for(conv, x, &norm), builder_.form_for(conv), to);
    };
    const Value hidden = convolve(block.conv1, x_, block.norm1, {kHidden});
    if (block.has_shortcut()) lower(block.shortcut, nullptr, false);
    x_ = convolve(block.conv2, hidden, block.norm2, {.place = x_.place, .adds = true});
  }

  void lower(const Attention& attention) { x_ = attend(builder_, attention, x_, spare_); }

  void report(const std::string& stage) {
    builder_.add(0, [x = x_, stage, sink = stages_](const Machine& m) {
      std::vector<float> values(x.shape.values());
      download(m, x.place, values.data(), x.bytes());
      sink(stage, x.shape, values);
    });
  }

  void make_rows(const Vae& vae, const Encoding& job) {
    builder_.use<float>(&vae.running_mean, vae.row_width(), [&vae] { return vae.statistics().mean; });
    builder_.use<float>(&vae.running_variance, vae.row_width(), [&vae] { return vae.statistics().deviation; });
    builder_.reserve(kHidden, x_.bytes() / 2);
    const bool samples = job.noise != nullptr;
    if (samples) upload(job.noise, kHidden, x_.bytes() / 2);
    const auto patches = static_cast<uint32_t>(x_.shape.size.pixels() / (vae.patch * vae.patch));
    const size_t bytes = (size_t{job.zero_rows} + patches) * vae.row_width() * sizeof(float);
    builder_.reserve(spare_, bytes);
    builder_.add(0, [=, &vae, x = x_, rows = spare_](const Machine& m) {
      run(m.queue, ConditionRows{m.at(x.place), samples ? m.at(kHidden) : nullptr, x.shape.size.width,
                                 vae.latent_channels, vae.patch, m.weights.of(&vae.running_mean),
                                 m.weights.of(&vae.running_variance), job.zero_rows, patches, m.at(rows)});
      download(m, rows, job.rows, bytes);
    });
  }

  Builder builder_;
  const StageSink& stages_;
  Value x_{{Region::kFirst}, {}};
  Place spare_{Region::kSecond};
  bool is_picture_ = false;  // x_ is still bytes
};

}  // namespace

Program lower(const Vae& vae, Arithmetic arithmetic, const Encoding& job) {
  return Lowering(arithmetic, job.stages).encode(vae, job);
}

Program lower(const Vae& vae, Arithmetic arithmetic, const Decoding& job) {
  return Lowering(arithmetic, job.stages).decode(vae, job);
}

}  // namespace tf::idol::cuda
