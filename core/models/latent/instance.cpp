#include "core/models/latent/instance.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

namespace tf::core {
namespace {

tf_latent_job job_of(uint32_t direction, const std::string& recipe, PictureSize size) {
  tf_latent_job job{};
  job.size = TF_LATENT_JOB_SIZE;
  job.direction = direction;
  job.recipe = recipe.empty() ? nullptr : recipe.c_str();
  job.width = size.width;
  job.height = size.height;
  return job;
}

bool is_finite(const FloatTensor& tensor) {
  return std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); });
}

void check_tensor(const FloatTensor& tensor, const char* name, const std::vector<uint64_t>& shape,
                  const std::string& meaning) {
  if (tensor.shape != shape) {
    throw InputError(fmt::format("the shape of the {} is [{}], but must be [{}]: {}", name,
                                 fmt::join(tensor.shape, ", "), fmt::join(shape, ", "), meaning));
  }
  if (!is_finite(tensor)) throw InputError(fmt::format("there is a NaN or an infinity in the {}", name));
}

void check_noise(const EncodeJob& job, const tf_latent_measure& sizes) {
  if (job.noise && job.seed) throw InputError("give noise or a seed, not both");
  if ((job.noise || job.seed) && sizes.noise_channels == 0) {
    throw InputError("noise and seeds are for a recipe that samples, and this encoding takes the mean");
  }
  if (!job.noise) return;
  check_tensor(*job.noise, "noise", {sizes.noise_height, sizes.noise_width, sizes.noise_channels},
               "height, width and channels");
}

void keep_stage(void* user, const tf_tensor* tensor) {
  if (std::string_view(tensor->dtype) != "F32") return;
  FloatTensor stage{{tensor->shape, tensor->shape + tensor->rank},
                    floats_of({static_cast<const char*>(tensor->data), tensor->bytes})};
  static_cast<NamedTensors*>(user)->emplace_back(tensor->name, std::move(stage));
}

}  // namespace

LatentInstance::LatentInstance(LatentPlan plan, std::optional<uint64_t> budget_bytes)
    : JobInstance(std::move(plan), TF_LATENT, budget_bytes) {}

Encoded LatentInstance::encode(const EncodeJob& job, const IsCancelled& is_cancelled) {
  tf_latent_job asked = job_of(TF_LATENT_ENCODE, job.recipe, job.picture.size);
  asked.channels = job.picture.channels;
  asked.pixels = job.picture.pixels.data();
  asked.noise = job.noise ? job.noise->values.data() : nullptr;
  asked.seed = job.seed.value_or(kUsualLatentSeed);
  const tf_latent_measure sizes = measure(asked);
  check_noise(job, sizes);

  const uint64_t width = plan_.needs.row_width;
  Encoded encoded{
      {{sizes.width, sizes.height}, job.recipe, {{sizes.rows, width}, std::vector<float>(sizes.rows * width)}},
      sizes.leading_rows,
      blank_picture({sizes.width, sizes.height}),
      {}};
  last_steps_ =
      run(asked,
          tf_latent_output{TF_LATENT_OUTPUT_SIZE, encoded.latent.rows.values.data(), encoded.prepared.pixels.data(),
                           job.keeps_stages ? keep_stage : nullptr, &encoded.stages},
          is_cancelled);
  // With stages someone is looking for the cause.
  if (!job.keeps_stages && !is_finite(encoded.latent.rows)) {
    throw PluginError(TF_INTERNAL, "the rows came out with a NaN or an infinity; are the weights damaged?");
  }
  return encoded;
}

Picture LatentInstance::decode(const Latent& latent, const IsCancelled& is_cancelled) {
  tf_latent_job asked = job_of(TF_LATENT_DECODE, latent.recipe, latent.size);
  asked.rows = latent.rows.values.data();
  const tf_latent_measure sizes = measure(asked);
  check_tensor(latent.rows, "rows", {sizes.rows, plan_.needs.row_width},
               fmt::format("this model's for a picture of {}x{}, with {} leading rows", sizes.width, sizes.height,
                           sizes.leading_rows));
  Picture picture = blank_picture({sizes.width, sizes.height});
  last_steps_ = run(asked, tf_latent_output{TF_LATENT_OUTPUT_SIZE, nullptr, picture.pixels.data(), nullptr, nullptr},
                    is_cancelled);
  return picture;
}

std::string LatentInstance::probe() {
  EncodeJob job;
  job.picture = probe_picture();
  try {
    const Latent latent = encode(job, {}).latent;
    return std::string(bytes_of(latent.rows.values)).append(bytes_of(decode(latent, {}).pixels));
  } catch (const InputError&) {  // it was not made for this size, or for both directions
    return {};
  }
}

tf_latent_measure LatentInstance::measure(const tf_latent_job& job) const {
  tf_latent_measure sizes{};
  sizes.size = TF_LATENT_MEASURE_SIZE;
  call("measure", table_.measure, instance_, &job, &sizes);
  return sizes;
}

}  // namespace tf::core
