#!/bin/sh
# link_with_records.sh WRITER INCLUDE_ROOT STEM COMPILER LINK_ARGUMENT...
# Links a plugin twice: once to learn which kernels are in it, and again with their records.
set -eu

writer=$1 root=$2 stem=$3
shift 3

# The last -o wins, so the plugin's own file is never seen without its records.
"$@" -o "$stem.draft"
"$writer" "$stem.draft" >"$stem.cpp"
rm "$stem.draft"
"$1" -std=c++20 -fPIC -I "$root" -c "$stem.cpp" -o "$stem.o"
exec "$@" "$stem.o"
