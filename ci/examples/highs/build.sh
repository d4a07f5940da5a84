#!/bin/sh
# Makes highspy, libhighspy-cpu and libhighspy-cu13 from highspy's source distribution, and tests them.
# Usage: build.sh NEW_FOLDER [BUILD_OPTION]...    (needs uvx; the wheels go to NEW_FOLDER/dist)
set -eu
splitwheel=${SPLITWHEEL:-$(cd "$(dirname "$0")/../.." && pwd)/splitwheel}
mkdir "$1"
cd "$1"
shift
uvx unearth@0.19.0 --no-binary --download . highspy==1.16.1
echo "09d0f85d61ca8b1caa0b7bcaa02e75a51d11aaa5ff789b9d19637a99db6c56d4  highspy-1.16.1.tar.gz" |
  sha256sum --check
tar --extract --strip-components=1 --file highspy-1.16.1.tar.gz
rm highspy-1.16.1.tar.gz

# HiGHS has machine code for no GPU after 8.6, and linking device code would drop its PTX.
"$splitwheel" init --variants cpu,cu13 -Dcuda:SPLITWHEEL_WHOLE_PROGRAM=ON
# OR-Tools ships a libhighs.so.1 too.
# The two tests that are left out require HiGHS to be linked statically.
sed -i '/^default-variant/a private-sonames = ["highs"]\
verify = { test-command = "pytest -k \x27not does_not_export_highs_symbols and not no_separate_libhighs\x27", test-extras = ["test"] }' pyproject.toml
"$splitwheel" build --python 3.11,3.14,3.14t --verify "$@"
