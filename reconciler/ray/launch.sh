# Runs the program in $0 on Ray's own Python, with Ray's variables. An exec has neither if Ray is in
# conda or a venv, or got them from a login shell. The running raylet shows both.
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
