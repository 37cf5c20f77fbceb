add_library(tf_media STATIC
  address.cpp child.cpp clip.cpp clip_probe.cpp confinement.cpp data_url.cpp exif.cpp fetch.cpp ffmpeg.cpp format.cpp
  jpeg.cpp picture.cpp pixels.cpp png.cpp source.cpp webp.cpp)
target_link_libraries(tf_media PUBLIC tf_util PRIVATE tf_curl PkgConfig::jpeg PkgConfig::png PkgConfig::webp)
