#!/usr/bin/env bash
# Draws the pictures of the README and the manual. Needs wavegauge, xvfb-run, xdotool and ImageMagick.
# simulator_accuracy.png comes from benchmarks/simulator_accuracy.py.
set -euo pipefail
cd "$(dirname "$0")"
examples=../../resources/wavegauge_resources/examples

# Usage: draw.sh PICTURE HEIGHT KEYS ARGUMENT..., under a display.
if (($#)); then
  picture=$1 height=$2 keys=$3
  shift 3
  XDG_CONFIG_HOME=$(mktemp -d) wavegauge "$@" &
  window=$(xdotool search --sync --onlyvisible --name ' wavegauge$' | tail -1)
  xdotool windowsize "$window" 1600 "$height" windowmove "$window" 0 0 windowfocus "$window" sleep 5
  # shellcheck disable=SC2086
  xdotool key --delay 500 $keys mousemove 1590 500 sleep 3
  import -window "$window" "$picture"
  kill $!
  wait
  exit
fi

window() { xvfb-run -a -s "-screen 0 1600x$2x24" bash draw.sh "$@"; }
shot() { wavegauge shot "$examples/$1" "${@:2}"; }

shot gpt2_train --step 3 --lanes steps,queues,idle,occupancy,throughput --size 1100 -o measure.png
shot matmul_reduce --dispatch 0 --causes --size 1100x560 -o tune.png
shot host_sync_before --range 5.2ms:6.1ms --lanes host,queues,copies,idle --size 1100 -o waits.png
shot planted_gaps --range 30ms:38ms --lanes host,queues,copies,idle --size 1100 -o gap.png
shot host_sync_before "$examples/host_sync_after" --lanes steps,queues,idle --size 1100 -o compare.png
shot multiply_count_32 --causes --size 1100x430 -o loop_count_32.png
shot multiply_count_1024 --causes --size 1100x430 -o loop_count_1024.png
shot two_queues --lanes queues,occupancy --causes --size 1100 -o script.png
window window.png 1050 alt+9 demo
window program.png 900 't t g g g g g g g g g g z s s s s s s ctrl+b' "$examples/host_sync_before"
# This one needs the reference material beside the project.
window states.png 1000 shift+i ../../../shared/data/states/mi350x_vec_add
