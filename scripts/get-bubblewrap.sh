#!/bin/sh
# The sandbox's tests need it on Linux.
set -eu
[ "$(uname)" = Linux ] || exit 0
command -v bwrap >/dev/null && exit 0
if ! command -v apt-get >/dev/null; then
  echo "Install your system's package bubblewrap, then run this again." >&2
  exit 1
fi
[ "$(id -u)" = 0 ] && as_root= || as_root=sudo
$as_root apt-get update -qq
$as_root apt-get install -y -qq bubblewrap >/dev/null
