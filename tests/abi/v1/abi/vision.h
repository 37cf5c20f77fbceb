/* tf.vision/1: pictures and clips as rows for a language model, or as an embedding.
 *
 * The host decodes files and chooses a clip's frames; all that depends on the model is the plugin's. One job runs at a
 * time: `begin`, then `step` until it is done. A result's bits must depend only on its own tf_media.
 */
#ifndef TF_ABI_VISION_H
#define TF_ABI_VISION_H

#include "base.h"
#include "checkpoint.h"
#include "device.h"
#include "plan.h"

#define TF_VISION "tf.vision/1"

/* Keys for tf_plan_report.property, under TF_VISION_ROWS. The markers are what the chat template writes for one. */
#define TF_PROPERTY_IMAGE_MARKER "vision.image_marker" /* "<image>" */
#define TF_PROPERTY_VIDEO_MARKER "vision.video_marker" /* "<video>"; under TF_VISION_VIDEO */

enum {
  TF_VISION_ROWS = 1,     /* for the same checkpoint's language model */
  TF_VISION_VIDEO = 2,    /* rows for clips too */
  TF_VISION_EMBEDDING = 4 /* a summary vector and spatial features of a picture */
};

/* Zeroed by the host, filled by `plan`. */
typedef struct tf_vision_plan {
  uint32_t size;
  uint32_t features;
  uint32_t row_width;     /* of a row, or of one spatial feature */
  int32_t row_token;      /* the id that stands in the prompt for each row */
  uint32_t summary_width; /* under TF_VISION_EMBEDDING */
  /* Device memory, which no input makes grow. */
  uint64_t weight_bytes;
  uint64_t workspace_bytes;
} tf_vision_plan;
#define TF_VISION_PLAN_SIZE TF_SIZE_THROUGH(tf_vision_plan, workspace_bytes)

enum { TF_MEDIA_IMAGE = 0, TF_MEDIA_VIDEO = 1 };

typedef struct tf_media {
  uint32_t size;
  uint32_t kind;
  uint32_t width;
  uint32_t height;
  uint32_t frame_count;          /* 1 for an image */
  uint32_t max_rows;             /* for an image; 0: the model's own limit */
  const uint8_t* const* frames;  /* [frame_count] of [height, width, RGB]; `measure` reads none */
  const uint32_t* frame_indices; /* [frame_count]: each frame's number in its clip; NULL for an image */
  double frame_rate;             /* the clip's own; 0 when it is not known */
  double pruning_rate;           /* the share of a clip's rows to drop, from 0 up to but not including 1 */
} tf_media;
#define TF_MEDIA_SIZE TF_SIZE_THROUGH(tf_media, pruning_rate)

/* Told, in order, what takes the marker's place in the prompt. The host copies the text. */
typedef struct tf_vision_layout tf_vision_layout;
struct tf_vision_layout {
  uint32_t size;
  void* host;
  /* The model's own text, in which control tokens count: "Frame 1 sampled at 0.00 seconds: <img>". */
  void (*text)(const tf_vision_layout* self, const char* text);
  /* The next `count` rows, which may be none. */
  void (*rows)(const tf_vision_layout* self, uint32_t count);
};
#define TF_VISION_LAYOUT_SIZE TF_SIZE_THROUGH(tf_vision_layout, rows)

/* Host memory. Either `rows` and `layout` are set, or `summary` and perhaps `features`. */
typedef struct tf_vision_output {
  uint32_t size;
  uint16_t* rows;                 /* bf16 [rows, row_width] */
  const tf_vision_layout* layout; /* told during the last step */
  float* summary;                 /* [summary_width] */
  float* features;                /* [rows, row_width], line by line */
} tf_vision_output;
#define TF_VISION_OUTPUT_SIZE TF_SIZE_THROUGH(tf_vision_output, features)

/* Zeroed by the host, filled by `measure`. */
typedef struct tf_vision_measure {
  uint32_t size;
  uint32_t rows;       /* after pruning */
  uint32_t grid_width; /* the rows that one picture, or one group of frames, has before it */
  uint32_t grid_height;
} tf_vision_measure;
#define TF_VISION_MEASURE_SIZE TF_SIZE_THROUGH(tf_vision_measure, grid_height)

typedef struct tf_vision {
  uint32_t size;
  /* [any] From the checkpoint's headers alone. Refuses a missing or mis-shaped tensor by name. */
  tf_status (*plan)(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
                    tf_vision_plan* plan, tf_error* error);
  /* [model] Loads the weights. The instance is the caller's until `destroy`; on failure there is none. */
  tf_status (*create)(const tf_checkpoint* checkpoint, const tf_device* device, tf_instance** instance,
                      tf_error* error);
  /* [model] Legal in any state. Waits for queued work. */
  void (*destroy)(tf_instance* instance);
  /* [any] From sizes alone. Refuses a size that the model cannot take, as TF_BAD_ARGUMENT. `layout` may be NULL. Its
   * text and its total of rows are those of the job; how pruned rows spread over the runs only the job can tell. */
  tf_status (*measure)(const tf_instance* instance, const tf_media* media, const tf_vision_layout* layout,
                       tf_vision_measure* measure, tf_error* error);
  /* [model] Starts a job, and abandons any unfinished one. Both structs, and all they point to, are borrowed while
   * `step` runs, and need not outlive an abandoned job. */
  tf_status (*begin)(tf_instance* instance, const tf_media* media, const tf_vision_output* output, tf_error* error);
  /* [model] Does some of the job, about 10 ms of it on a GPU, and returns with the device idle, so that others get a
   * turn. Sets `done` to 1 once the output is whole. */
  tf_status (*step)(tf_instance* instance, uint32_t* done, tf_error* error);
} tf_vision;
#define TF_VISION_SIZE TF_SIZE_THROUGH(tf_vision, step)

#endif
