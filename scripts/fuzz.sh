#!/usr/bin/env bash
# usage: fuzz.sh [TIME [PATTERN]]
# Runs each fuzz target whose name matches PATTERN for TIME (20s), one at a time, and prints its executions.
# A failing input is saved under the package's testdata/fuzz, where `go test` runs it from then on.
set -euo pipefail
cd "$(dirname "$0")/.."
time=${1:-20s}
pattern=${2:-}

status=0
ran=0
while IFS=: read -r file declaration; do
	target=${declaration#func }
	[[ $target =~ $pattern ]] || continue
	package=$(dirname "$file")
	ran=$((ran + 1))
	verdict=ok
	# By default Go spends up to a minute shrinking each new input, which would be all of a short run.
	output=$(go test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "$time" -fuzzminimizetime 10x -parallel "${FUZZ_WORKERS:-1}" 2>&1 </dev/null) ||
		# On a busy machine Go can report the end of the time as a failure, with no failing input.
		{ grep -qx ' *context deadline exceeded' <<<"$output" && [[ $output != *'Failing input'* ]]; } || verdict=FAIL
	executions=$(sed -n 's/.* execs: \([0-9]*\).*/\1/p' <<<"$output" | tail -n 1)
	if [ "$verdict" = ok ] && [ -z "$executions" ]; then
		verdict=FAIL output="the time ran out while earlier inputs were replayed; give it more"
	fi
	printf '%-4s  %-30s %-26s %s executions\n' "$verdict" "$target" "$package" "${executions:-0}"
	if [ "$verdict" = FAIL ]; then
		echo "$output"
		status=1
	fi
done < <(grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sort)
if [ "$ran" = 0 ]; then
	echo "no fuzz target matches $pattern" >&2
	exit 2
fi
exit "$status"
