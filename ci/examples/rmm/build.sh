#!/bin/sh
# Makes libscratchpad-cu12 and scratchpad-cu12, which stand on RAPIDS's published librmm-cu12.
# Usage: build.sh NEW_FOLDER    (the wheels go to NEW_FOLDER/dist)
set -eu
here=$(cd "$(dirname "$0")" && pwd)
splitwheel=${SPLITWHEEL:-$here/../../splitwheel}
mkdir "$1"
cp -R "$here/CMakeLists.txt" "$here/scratchpad.cpp" "$here/scratchpad" "$1"
cd "$1"
"$splitwheel" init scratchpad --source . --out . --python scratchpad --needs 'librmm-cu12==26.10.*'
"$splitwheel" build --verify
