#!/usr/bin/env bash
# Draws the pictures of the README, the tutorial, window.md, window-program.md and tuning.md.
# Needs wavegauge, xvfb-run, xdotool and ImageMagick.
set -euo pipefail
cd "$(dirname "$0")"
examples=../../resources/wavegauge_resources/examples

if [ "${1:-}" = window ]; then
  XDG_CONFIG_HOME=$(mktemp -d) wavegauge "$examples/planted_gaps" &
  window=$(xdotool search --sync --name planted_gaps | tail -1)
  xdotool windowsize "$window" 1500 860 windowmove "$window" 0 0 windowfocus "$window" sleep 3
  xdotool key --delay 500 c r i s s s 4 mousemove 1490 850 sleep 2
  import -window "$window" window.png
  kill $!
  exit
fi
if [ "${1:-}" = tuning ]; then
  XDG_CONFIG_HOME=$(mktemp -d) wavegauge ../../../shared/data/states/mi350x_vec_add &
  window=$(xdotool search --sync --name mi350x_vec_add | tail -1)
  xdotool windowsize "$window" 1500 1000 windowmove "$window" 0 0 windowfocus "$window" sleep 5
  xdotool key --delay 1000 shift+i mousemove 1490 400 sleep 5
  import -window "$window" tuning.png
  kill $!
  exit
fi
if [ "${1:-}" = program ]; then
  XDG_CONFIG_HOME=$(mktemp -d) wavegauge "$examples/host_sync_before" &
  window=$(xdotool search --sync --name host_sync | tail -1)
  xdotool windowsize "$window" 1500 860 windowmove "$window" 0 0 windowfocus "$window" sleep 5
  xdotool key --delay 400 t t g g g g g g g g g g z s s s s s s ctrl+b mousemove 1490 850 sleep 3
  import -window "$window" program.png
  kill $!
  exit
fi
wavegauge shot "$examples/matmul_reduce" --causes --range 0:137us --size 1400x640 -o timeline.png
wavegauge shot "$examples/multiply_count_32" --causes --size 1100x430 -o loop_count_32.png
wavegauge shot "$examples/multiply_count_1024" --causes --size 1100x430 -o loop_count_1024.png
wavegauge shot "$examples/planted_gaps" --range 30ms:38ms --lanes host,queues,copies,idle --size 1100 -o gap.png
xvfb-run -a -s '-screen 0 1500x860x24' bash draw.sh window
xvfb-run -a -s '-screen 0 1500x860x24' bash draw.sh program
# This one needs the reference material beside the project.
xvfb-run -a -s '-screen 0 1500x1000x24' bash draw.sh tuning
