# lib/tf-host is laid out as a build folder is, so programs find the rest by the same relative paths in both.
set(home lib/tf-host)

install(TARGETS tf-host tf-check RUNTIME DESTINATION ${home}/bin)
install(TARGETS tf-heif RUNTIME DESTINATION ${home}/tools)
# scripts/run does not build it.
install(TARGETS tf-bench OPTIONAL RUNTIME DESTINATION ${home}/bin)
install(CODE [[
  get_filename_component(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
  file(MAKE_DIRECTORY "${prefix}/bin")
  file(GLOB programs RELATIVE "${prefix}/lib/tf-host/bin" "${prefix}/lib/tf-host/bin/*")
  foreach(program IN LISTS programs)
    file(CREATE_LINK ../lib/tf-host/bin/${program} "${prefix}/bin/${program}" SYMBOLIC)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/bin/${program}")
  endforeach()]])
install(DIRECTORY models/demo models/demo-drafter DESTINATION ${home}/models)
install(DIRECTORY sdk/template DESTINATION ${home})
# Sources to copy from and to learn from.
install(DIRECTORY plugins/ DESTINATION ${home}/sources)
install(DIRECTORY sdk/examples sdk/blocks DESTINATION share/tf-host)
install(DIRECTORY docs DESTINATION share/doc/tf-host)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/tf-host)
install(FILES models/README.md models/sample.png DESTINATION share/doc/tf-host/models)
install(FILES packaging/haproxy.cfg DESTINATION share/tf-host)
install(FILES packaging/tf-host.service DESTINATION lib/systemd/system)

set(sdk_targets tf_abi tf_json tf_sdk)
if(TF_CUDA)
  list(APPEND sdk_targets tf_sdk_blas)
  install(TARGETS tf-write-records RUNTIME DESTINATION ${home}/tools)
endif()
install(TARGETS ${sdk_targets} EXPORT sdk ARCHIVE DESTINATION ${home}/lib INCLUDES DESTINATION include/tf-host)
install(DIRECTORY abi sdk DESTINATION include/tf-host FILES_MATCHING
  PATTERN *.h PATTERN *.cuh PATTERN *.cmake PATTERN *.map PATTERN *.sh
  REGEX "/sdk/(bench|examples|template|records/writer)$" EXCLUDE)

# The CMake package, both for the build folder and for an installation.
export(EXPORT sdk FILE cmake/tf-host-targets.cmake)
set(include_root ${PROJECT_SOURCE_DIR})
configure_file(sdk/cmake/tf-host-config.cmake.in cmake/tf-host-config.cmake @ONLY)
set(include_root ../../../include/tf-host)
configure_file(sdk/cmake/tf-host-config.cmake.in install/tf-host-config.cmake @ONLY)
write_basic_package_version_file(cmake/tf-host-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT sdk FILE tf-host-targets.cmake DESTINATION ${home}/cmake)
install(FILES ${PROJECT_BINARY_DIR}/install/tf-host-config.cmake ${PROJECT_BINARY_DIR}/cmake/tf-host-config-version.cmake
  DESTINATION ${home}/cmake)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The tf-host project")
set(CPACK_PACKAGE_VENDOR "The tf-host project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference server whose model families are plugins")
set(CPACK_PACKAGE_DESCRIPTION "The server, its plugins and tools, a small model, and the SDK for writing plugins.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_PROCESSOR})
if(TF_CUDA)
  string(APPEND CPACK_SYSTEM_NAME -cuda${CUDAToolkit_VERSION_MAJOR})
endif()
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, ffmpeg, poppler-utils")
# What building a plugin takes.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "cmake (>= 3.25), g++, make, pkg-config, libboost-dev (>= 1.81) | libboost1.81-dev, libfmt-dev, libhwy-dev")
include(CPack)
