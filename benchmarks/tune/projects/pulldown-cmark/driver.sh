#!/bin/sh
# Renders a document plainly, with every extension, and as events.
#
#   driver.sh REPEATS COMMAND...
set -eu
repeats=$1
shift
for options in '' -TFSLPH -eTFSLPH; do
    for _ in $(seq "$repeats"); do cat input.md; done | "$@" $options
done
echo ok
