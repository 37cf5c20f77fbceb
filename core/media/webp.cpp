#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "core/media/codecs.h"
#include "core/media/integers.h"

namespace tf::core {
namespace {

WebPData data_of(std::string_view file) { return {reinterpret_cast<const uint8_t*>(file.data()), file.size()}; }

WebPBitstreamFeatures read_features(std::string_view file) {
  if (uint64_t{integer_at(file, 4, 4, ByteOrder::kLittle)} + 8 > file.size()) refuse_cut_off("WebP");
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data_of(file).bytes, file.size(), &features) != VP8_STATUS_OK) {
    refuse_damaged("WebP", "its header is damaged");
  }
  return features;
}

PictureSize size_of(const WebPBitstreamFeatures& features) {
  return {static_cast<uint32_t>(features.width), static_cast<uint32_t>(features.height)};
}

bool decode_first_frame(const WebPData& data, Picture& picture) {
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                             WebPAnimDecoderDelete);
  WebPAnimInfo info;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0) return false;
  if (PictureSize{info.canvas_width, info.canvas_height} != picture.size) return false;
  uint8_t* rgba = nullptr;
  int milliseconds = 0;
  if (WebPAnimDecoderGetNext(decoder.get(), &rgba, &milliseconds) == 0) return false;
  for (size_t at = 0; at < picture.pixels.size(); at += picture.channels, rgba += 4) {
    std::copy_n(rgba, picture.channels, &picture.pixels[at]);
  }
  return true;
}

bool decode_still(const WebPData& data, Picture& picture) {
  const auto decode = picture.channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  const auto line_bytes = static_cast<int>(picture.size.width * picture.channels);
  return decode(data.bytes, data.size, picture.pixels.data(), picture.pixels.size(), line_bytes) != nullptr;
}

}  // namespace

PictureHeader read_webp_header(std::string_view file) {
  PictureHeader header{size_of(read_features(file))};
  const WebPData data = data_of(file);
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data), WebPDemuxDelete);
  header.is_animated = chunks && WebPDemuxGetI(chunks.get(), WEBP_FF_FRAME_COUNT) > 1;
  WebPChunkIterator exif;
  if (chunks && WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    header.orientation = read_exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return header;
}

Picture decode_webp(std::string_view file) {
  const WebPBitstreamFeatures features = read_features(file);
  Picture picture = blank_picture(size_of(features), features.has_alpha != 0 ? 4 : 3);
  const auto decode = features.has_animation != 0 ? decode_first_frame : decode_still;
  if (!decode(data_of(file), picture)) refuse_damaged("WebP", "its pixels are damaged");
  return picture;
}

}  // namespace tf::core
