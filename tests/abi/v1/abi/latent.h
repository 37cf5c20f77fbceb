/* tf.latent/1: a picture to latent rows, and back.
 *
 * The host decodes and writes files; preparing a picture depends on the model, and is the plugin's. One job runs at a
 * time: `begin`, then `step` until it is done. A result's bits must depend only on its own job and on the precision.
 */
#ifndef TF_ABI_LATENT_H
#define TF_ABI_LATENT_H

#include "base.h"
#include "checkpoint.h"
#include "device.h"
#include "inspect.h"
#include "plan.h"

#define TF_LATENT "tf.latent/1"

/* For tf_plan_report.property: a recipe that takes a picture as it is and samples with noise. Checks use it. */
#define TF_PROPERTY_SAMPLING_RECIPE "latent.sampling_recipe"

enum { TF_LATENT_ENCODE = 1, TF_LATENT_DECODE = 2 };

enum {
  TF_PRECISION_FP32 = 0,  /* every product and sum */
  TF_PRECISION_SPLIT = 1, /* a product's input may be two bf16 terms; a target that gains nothing by it uses fp32 */
  /* Yardsticks for the two above, on the "cpu" target. A plugin may refuse them as TF_UNSUPPORTED. */
  TF_PRECISION_FLOAT64 = 2,
  TF_PRECISION_BF16 = 3 /* every op's result rounded to bf16 */
};

typedef struct tf_latent_config {
  uint32_t size;
  uint32_t directions; /* TF_LATENT_ENCODE, TF_LATENT_DECODE or both */
  uint32_t precision;
  uint64_t max_pixels; /* of any prepared or decoded picture; the workspace is made for it */
} tf_latent_config;
#define TF_LATENT_CONFIG_SIZE TF_SIZE_THROUGH(tf_latent_config, max_pixels)

/* Zeroed by the host, filled by `plan`. */
typedef struct tf_latent_plan {
  uint32_t size;
  uint32_t precision; /* the one that will be used */
  uint32_t row_width;
  uint32_t patch_pixels; /* a row stands for a square with this side */
  /* Device memory, which no job makes grow. */
  uint64_t weight_bytes;
  uint64_t workspace_bytes;
} tf_latent_plan;
#define TF_LATENT_PLAN_SIZE TF_SIZE_THROUGH(tf_latent_plan, workspace_bytes)

/* All pointers are to host memory. `measure` reads no array. */
typedef struct tf_latent_job {
  uint32_t size;
  uint32_t direction;
  const char* recipe; /* a way to prepare the picture and lay out the rows, by the plugin's name; NULL: the plain one */
  uint32_t width;     /* of `pixels`; to decode, of the picture that is to come out */
  uint32_t height;
  /* To encode. */
  uint32_t channels;     /* 3, or 4 with straight alpha */
  const uint8_t* pixels; /* [height, width, channels] */
  const float* noise;    /* for a recipe that samples, in the measured shape; NULL: drawn from `seed` */
  uint64_t seed;
  /* To decode. */
  const float* rows; /* [rows, row_width] */
} tf_latent_job;
#define TF_LATENT_JOB_SIZE TF_SIZE_THROUGH(tf_latent_job, rows)

/* Zeroed by the host, filled by `measure`. */
typedef struct tf_latent_measure {
  uint32_t size;
  uint32_t width; /* of the prepared or the decoded picture */
  uint32_t height;
  uint32_t rows;         /* the leading ones, then the patches line by line */
  uint32_t leading_rows; /* all zero */
  /* The noise that the job takes, [height, width, channels]; all 0 if it takes none. */
  uint32_t noise_height;
  uint32_t noise_width;
  uint32_t noise_channels;
} tf_latent_measure;
#define TF_LATENT_MEASURE_SIZE TF_SIZE_THROUGH(tf_latent_measure, noise_channels)

/* Host memory, in the measured sizes. */
typedef struct tf_latent_output {
  uint32_t size;
  float* rows;              /* to encode: [rows, row_width] */
  uint8_t* pixels;          /* [height, width, RGB]: the decoded picture, or optionally the prepared one */
  tf_trace_sink stage_sink; /* optional: told intermediate values. Results keep their bits; speed is lost */
  void* user;
} tf_latent_output;
#define TF_LATENT_OUTPUT_SIZE TF_SIZE_THROUGH(tf_latent_output, user)

typedef struct tf_latent {
  uint32_t size;
  /* [any] From the checkpoint's headers alone. Refuses a missing or mis-shaped tensor by name. */
  tf_status (*plan)(const tf_checkpoint* checkpoint, const tf_target* target, const tf_latent_config* config,
                    const tf_plan_report* report, tf_latent_plan* plan, tf_error* error);
  /* [model] Loads the weights. The instance is the caller's until `destroy`; on failure there is none. */
  tf_status (*create)(const tf_checkpoint* checkpoint, const tf_device* device, const tf_latent_config* config,
                      tf_instance** instance, tf_error* error);
  /* [model] Legal in any state. Waits for queued work. */
  void (*destroy)(tf_instance* instance);
  /* [any] From sizes alone. Refuses a size or a recipe that the model cannot take, as TF_BAD_ARGUMENT. */
  tf_status (*measure)(const tf_instance* instance, const tf_latent_job* job, tf_latent_measure* measure,
                       tf_error* error);
  /* [model] Starts a job, and abandons any unfinished one. It prepares the picture, which may take a while and needs
   * no turn on the device, and refuses one that the recipe cannot use, as TF_BAD_ARGUMENT. Both structs, and all they
   * point to, are borrowed while `step` runs, and need not outlive an abandoned job. */
  tf_status (*begin)(tf_instance* instance, const tf_latent_job* job, const tf_latent_output* output, tf_error* error);
  /* [model] Does some of the job, about 10 ms of it on a GPU, and returns with the device idle, so that others get a
   * turn. Sets `done` to 1 once the output is whole. */
  tf_status (*step)(tf_instance* instance, uint32_t* done, tf_error* error);
} tf_latent;
#define TF_LATENT_SIZE TF_SIZE_THROUGH(tf_latent, step)

#endif
