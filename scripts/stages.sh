# shellcheck shell=bash
# The environment, log and clean-up of a make target that runs stage by stage.
# Its script sets $target, $seed and $out, and then sources this.

say() { printf '%s\n' "$1"; }

refuse() {
  say "$target: $1" >&2
  exit 2
}

[[ $seed =~ ^(0|[1-9][0-9]{0,17})$ ]] || refuse "SEED is $seed; choose a whole number, such as SEED=2"
case $out in
  \~/*) out=$HOME/${out#\~/} ;; # some shells leave the tilde in OUT=~/dir
  -*) out=./$out ;;
esac
out=${out%/}
log=$out/$target.log

# Settings meant for real runs, such as MEMROLL_POLICY, would beat config.yaml.
python=${MEMROLL_PYTHON:-$PWD/.venv/bin/python}
for name in ${!MEMROLL_*}; do unset "$name"; done
export MEMROLL_PYTHON=$python PATH=$PWD/bin:${python%/*}:$PATH

# Finished steps are skipped, so the folder must hold this seed's files and no others.
claim_out() {
  if [ -s "$out/$target.seed" ]; then
    [ "$(<"$out/$target.seed")" = "$seed" ] ||
      refuse "$out was made with SEED=$(<"$out/$target.seed"); give that seed, or choose another OUT"
  elif [ -e "$out" ] && [ ! -e "$out/$target.seed" ] && [ -n "$(ls -A "$out")" ]; then
    refuse "$out holds other files; choose a new or empty folder as OUT"
  else
    { mkdir -p "$out" && say "$seed" >"$out/$target.seed"; } 2>/dev/null || refuse "cannot write in $out; choose another OUT"
  fi
}

# Copies its input to the log, and shows the lines that give a result.
record() {
  local line
  while IFS= read -r line; do
    say "$line" >>"$log"
    case $line in
      "warning: no-"*" differs from its training: env.drop "*) ;; # as an ablation is meant to
      "mean reward "*) say "    ${line%%;*}" ;;
      *"held-out reward"* | *"the weights are in"* | warning:*) say "    $line" ;;
    esac
  done
}

# The command runs in the background because bash holds a signal back until a
# foreground command has ended.
run() {
  local status=0
  say "\$$(printf ' %q' "$@")" >>"$log"
  "$@" 2>&1 | record &
  wait $! || status=$?
  if [ $status != 0 ]; then
    awk '/^\$ / { n = 0 } { lines[++n] = $0 } END { for (i = (n > 20 ? n - 19 : 1); i <= n; i++) print "    " lines[i] }' <"$log" >&2
    say "$target: $1 failed; the whole log is $log" >&2
    exit $status
  fi
}

# Prints the last table in the log whose title begins with $1.
show_table() {
  awk -v title="$1" 'index($0, title) == 1 { table = ""; within = 1 } !/^  / && table != "" { within = 0 }
    within { table = table "    " $0 "\n" } END { printf "%s", table }' <"$log"
}

stop() {
  trap '' INT TERM HUP
  exec 3<&-
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  wait
  say "$target: stopped; the same command resumes" >&2
  exit "$1"
}
trap 'stop 129' HUP
trap 'stop 130' INT
trap 'stop 143' TERM
