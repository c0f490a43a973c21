#!/usr/bin/env bash
# The step of action.yml: runs the check, and puts its result in the log and in the job's summary.
set -u

if ! command -v zprof >/dev/null; then
    echo "::error::zprof is not on the PATH; install it in an earlier step"
    exit 2
fi

read -ra flags <<<"${INPUT_FLAGS//$'\n'/ }"
zprof check --markdown --run-baseline "$INPUT_BASELINE" --run-current "$INPUT_CURRENT" \
    ${INPUT_THRESHOLD:+--threshold "$INPUT_THRESHOLD"} ${INPUT_RUNS:+--runs "$INPUT_RUNS"} \
    ${INPUT_BUDGET:+--budget "$INPUT_BUDGET"} ${INPUT_JUNIT:+--junit "$INPUT_JUNIT"} "${flags[@]}" |
    tee -a "$GITHUB_STEP_SUMMARY"
status=${PIPESTATUS[0]}
[[ -s $GITHUB_STEP_SUMMARY ]] || echo "zprof check could not run the commands. The step's log says why." >>"$GITHUB_STEP_SUMMARY"
echo "status=$status" >>"$GITHUB_OUTPUT"
exit "$status"
