/* tf-heif [pixels] < FILE: decodes the primary picture of a HEIC or AVIF file, for heif.cpp. It prints "WIDTH HEIGHT
 * CHANNELS PREMULTIPLIED" on a line, and if asked, the pixels after that. libheif applies the picture's crop, rotation
 * and mirroring, which in this format overrule EXIF. On a fault it prints the cause to stderr, and ends with status 1.
 */
#include <libheif/heif.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void fail(const char* cause) {
  fputs(cause, stderr);
  _Exit(1);
}

static void check(struct heif_error error) {
  if (error.code != heif_error_Ok) fail(error.subcode == heif_suberror_End_of_data ? "it is cut off" : error.message);
}

static void print_pixels(const struct heif_image_handle* handle, int width, int height, int channels) {
  struct heif_image* image = NULL;
  check(heif_decode_image(handle, &image, heif_colorspace_RGB,
                          channels == 4 ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, NULL));
  int stride = 0;
  const uint8_t* line = heif_image_get_plane_readonly(image, heif_channel_interleaved, &stride);
  if (line == NULL || heif_image_get_width(image, heif_channel_interleaved) != width ||
      heif_image_get_height(image, heif_channel_interleaved) != height) {
    fail("its pixels are not of the size in its header");
  }
  for (int y = 0; y < height; ++y, line += stride) fwrite(line, channels, width, stdout);
}

int main(int argc, char** argv) {
  (void)argv;
  struct stat input;
  const void* file = fstat(0, &input) == 0 ? mmap(NULL, input.st_size, PROT_READ, MAP_PRIVATE, 0, 0) : MAP_FAILED;
  if (file == MAP_FAILED) fail("standard input is not a file");
  heif_init(NULL);
  struct heif_context* context = heif_context_alloc();
  check(heif_context_read_from_memory_without_copy(context, file, input.st_size, NULL));
  struct heif_image_handle* handle = NULL;
  check(heif_context_get_primary_image_handle(context, &handle));

  const int width = heif_image_handle_get_width(handle);
  const int height = heif_image_handle_get_height(handle);
  const int channels = heif_image_handle_has_alpha_channel(handle) ? 4 : 3;
  printf("%d %d %d %d\n", width, height, channels, heif_image_handle_is_premultiplied_alpha(handle));
  if (argc > 1) print_pixels(handle, width, height, channels);
  return 0;
}
