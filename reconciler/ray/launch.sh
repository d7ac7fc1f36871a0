# Runs the program in $0 with the raylet's Python and variables, which an exec may lack.
python=python3
for process in /proc/[0-9]*; do
  [[ $process/root -ef / ]] || continue
  while IFS= read -rd '' word; do
    [[ $word == --python_worker_command=* ]] || continue
    word=${word#*=}
    python=${word%% *}
    while IFS= read -rd '' variable; do export "$variable"; done <"$process/environ"
    break 2
  done <"$process/cmdline"
done 2>/dev/null
exec "$python" -c "$0" "$@"
