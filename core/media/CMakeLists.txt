add_library(tf_media STATIC
  address.cpp bmp.cpp child.cpp clip.cpp clip_probe.cpp confinement.cpp data_url.cpp document.cpp exif.cpp fetch.cpp
  ffmpeg.cpp format.cpp gif.cpp heif.cpp jpeg.cpp picture.cpp pixels.cpp png.cpp source.cpp tiff.cpp webp.cpp)
target_link_libraries(tf_media PUBLIC tf_util
  PRIVATE tf_curl PkgConfig::jpeg PkgConfig::png PkgConfig::webp PkgConfig::tiff PkgConfig::stb GIF::GIF)

# It runs under a limit on memory, which leaves no room for a sanitizer's shadow.
add_executable(tf-heif heif_main.c)
target_link_libraries(tf-heif PRIVATE PkgConfig::heif)
target_compile_options(tf-heif PRIVATE -fno-sanitize=all)
target_link_options(tf-heif PRIVATE -fno-sanitize=all)
set_target_properties(tf-heif PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
add_dependencies(tf_media tf-heif)
