#!/usr/bin/env bash
# compile.sh HEADER COMPILER ARGUMENT... SOURCE: compiles with the precompiled HEADER. Optimizing instrumented code is
# slow, so only what the tests spend their time in gets it: arithmetic, its references, and the reading of text.
source=${*: -1}
case ${source#"${0%/scripts/sanitize/*}"} in
  /tests/*) level=-O0 ;;
  *_case.cpp | /sdk/contract/*) level=-O1 ;;
  /sdk/ops/* | /sdk/drafters/* | /sdk/formats/* | */cpu.cpp | */cpu/*.cpp) level=-O2 ;;
  /core/text/* | /core/util/* | /core/media/* | /host/generation/* | */json_text.cpp | */boost_json.cpp) level=-O1 ;;
  *) level=-O0 ;;
esac
if [[ $* == *-DFMT_HEADER_ONLY* ]]; then exec "${@:2}" "$level"; fi
# Other targets differ in visibility and level, on which nothing in the header depends.
exec "${@:2}" "$level" -include-pch "$1" -Xclang -fno-validate-pch
