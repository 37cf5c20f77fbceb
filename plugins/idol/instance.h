#pragma once

#include <memory>
#include <vector>

#include "plugins/idol/prepare/bitmap.h"
#include "plugins/idol/target.h"

namespace tf::idol {

// A loaded VAE: turns the host's jobs into the target's.
class Instance {
 public:
  Instance(Vae vae, const Setup& setup, const Target& target, const tf_device& device);

  tf_latent_measure measure(const tf_latent_job& job) const;
  void begin(const tf_latent_job& job, const tf_latent_output& output);
  bool step();

 private:
  void begin_encoding(const tf_latent_job& job, const tf_latent_measure& sizes, const tf_latent_output& output);
  void begin_decoding(const tf_latent_job& job, const tf_latent_measure& sizes, const tf_latent_output& output);
  void write_decoded_pixels() const;

  // What the runner's job points into.
  struct Job {
    Bitmap prepared;
    std::vector<float> latent;  // the noise, or what is decoded
    std::vector<float> decoded;
    uint8_t* decoded_pixels = nullptr;
    bool running = false;
  };

  const Vae vae_;
  const Setup setup_;
  const std::map<Weights, RowStatistics> statistics_;
  Job job_;
  const std::unique_ptr<Runner> runner_;
};

}  // namespace tf::idol
