# shellcheck shell=bash
# The distribution's packages: which are needed, which are missing, and installing those.
#
# A need is PACKAGE=KIND:NAME. It is met when the command, header, Python module or Clang library is there,
# however it was installed, so that a system without apt gets through once it has everything.

os_field() { sed -n "s/^$1=\"\?\([^\"]*\)\"\?$/\1/p" "${TF_OS_RELEASE:-/etc/os-release}" 2>/dev/null || true; }

# Debian 12's default Boost, 1.74, is too old.
boost_package() {
  if [[ $(os_field VERSION_CODENAME) == bookworm ]]; then echo libboost1.81-dev; else echo libboost-dev; fi
}

library_needs() {
  # Boost.URL is not used; it arrived in 1.81 and so tells that version from older ones.
  echo "$(boost_package)=header:boost/url.hpp" \
    libcli11-dev=header:CLI/CLI.hpp \
    libcurl4-openssl-dev=header:curl/curl.h \
    libfmt-dev=header:fmt/core.h \
    libgif-dev=header:gif_lib.h \
    libheif-dev=header:libheif/heif.h \
    libhwy-dev=header:hwy/highway.h \
    libjpeg-dev=header:jpeglib.h \
    libpcre2-dev=header:pcre2.h \
    libpng-dev=header:png.h \
    libspdlog-dev=header:spdlog/spdlog.h \
    libssl-dev=header:openssl/evp.h \
    libstb-dev=header:stb/stb_image.h \
    libtiff-dev=header:tiffio.h \
    libutf8proc-dev=header:utf8proc.h \
    libuv1-dev=header:uv.h \
    libwebp-dev=header:webp/demux.h \
    libxxhash-dev=header:xxhash.h \
    libzstd-dev=header:zstd.h \
    zlib1g-dev=header:zlib.h
}

build_needs() {
  echo g++=command:g++ cmake=command:cmake ninja-build=command:ninja pkg-config=command:pkg-config \
    poppler-utils=command:pdftotext "$(library_needs)"
}

test_needs() {
  echo ccache=command:ccache curl=command:curl ffmpeg=command:ffmpeg make=command:make \
    git=command:git haproxy=daemon:haproxy python3-venv=python:ensurepip \
    libheif-examples=command:heif-enc zstd=command:zstd \
    libgtest-dev=header:gtest/gtest.h libgmock-dev=header:gmock/gmock.h
}

# clang-format's output differs between versions; both supported systems have 14.
lint_needs() { echo clang-format-14=command:clang-format-14 clang-tidy=command:clang-tidy shellcheck=command:shellcheck; }

package_needs() { echo dpkg-dev=command:dpkg-shlibdeps file=command:file; }

sanitizer_needs() {
  echo clang-14=command:clang++-14 libclang-rt-14-dev=clang:libclang_rt.fuzzer \
    lld=command:ld.lld llvm-14=command:llvm-symbolizer-14 python3-dev=command:python3-config
}

browser_needs() { echo chromium=command:chromium chromium-driver=command:chromedriver; }

cross_needs() { echo g++-aarch64-linux-gnu=command:aarch64-linux-gnu-g++ qemu-user=command:qemu-aarch64; }

is_met() {
  local package=${1%%=*} name=${1#*:}
  case ${1#*=} in
    command:*) has "$name" ;;
    daemon:*) PATH=$PATH:/usr/sbin has "$name" ;;
    clang:*) has clang++-14 && [[ -f $(clang++-14 "-print-file-name=$name-$(uname -m).a") ]] ;;
    python:*) python3 -c "import $name" 2>/dev/null ;;
    header:*)
      if has g++; then
        g++ -E -x c++ - <<<"#if !__has_include(<$name>)"$'\n#error\n#endif' &>/dev/null
      else
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]]
      fi
      ;;
  esac
}

# install_missing "NEED..."
install_missing() {
  local need missing=() as_root=()
  for need in $1; do
    is_met "$need" || missing+=("${need%%=*}")
  done
  if ((${#missing[@]} == 0)); then return; fi

  say "Missing packages: ${missing[*]}"
  has apt-get || die "this system has no apt-get. Install its equivalents of the packages above, then run this again."
  if (($(id -u) != 0)); then
    has sudo || die "there is no sudo. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  # One unreachable third-party source fails the update, though the distribution's own lists arrived.
  "${as_root[@]}" apt-get update -qq >&2 || say "Not every package list could be updated; trying with what there is."
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends --no-remove "${missing[@]}" >&2 ||
    die "the packages were not installed. To see why, or to let them replace others, run as root:" \
      "apt-get install ${missing[*]}"
}
