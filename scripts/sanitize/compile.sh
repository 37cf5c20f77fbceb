#!/usr/bin/env bash
# compile.sh HEADER COMPILER ARGUMENT... SOURCE: compiles with the precompiled HEADER, and optimizes only the hot loops.
# Optimizing instrumented code takes longer than the tests take to run the rest without.
level=-O0
case ${*: -1} in
  */cpu.cpp | */cpu/*.cpp | */sdk/formats/*.cpp | */utf8.cpp | */json_text.cpp) level=-O2 ;;
esac
if [[ $* == *-DFMT_HEADER_ONLY* ]]; then exec "${@:2}" "$level"; fi
# Other targets differ in visibility and level, on which nothing in the header depends.
exec "${@:2}" "$level" -include-pch "$1" -Xclang -fno-validate-pch
