#!/bin/sh
# A step for Airflow, Control-M or cron, which needs only curl and jq. It exits 0 once the run has succeeded.
#     DATATRANS_URL=http://127.0.0.1:8080 DATATRANS_TOKEN=... run-job.sh JOB DATE KEY
# With the same KEY it starts nothing, and follows the first run.
set -eu

if [ $# -ne 3 ] || [ -z "${DATATRANS_URL:-}" ] || [ -z "${DATATRANS_TOKEN:-}" ]; then
    echo "Set DATATRANS_URL and DATATRANS_TOKEN, and give a job, a date and a key." >&2
    exit 1
fi

api() {
    path=$1
    shift
    # The token goes in on standard input, where `ps` does not show it.
    printf 'header = "Authorization: Bearer %s"\n' "$DATATRANS_TOKEN" |
        curl --config - --silent --show-error --fail-with-body --retry 8 --retry-connrefused "$@" "${DATATRANS_URL%/}/api/$path"
}

fail() {
    causes='(.transfers[]? | select(.state == "failed" or .state == "unknown") | "\(.table): \(.message)")'
    printf '%s\n' "$1" |
        jq --raw-output --slurp "last | (.error // \"The run did not succeed.\"), $causes, (.next_step.text // empty)" >&2 2>/dev/null || printf '%s\n' "$1" >&2
    exit 1
}

job=$(jq --null-input --raw-output --arg job "$1" '$job | @uri')
body=$(jq --null-input --arg date "$2" '{$date}')
run=$(api "jobs/$job/runs" --header "Idempotency-Key: $3" --data "$body") || fail "$run"
# An answer that curl has retried comes after those that failed.
field() { printf '%s\n' "$run" | jq --raw-output --slurp "last.$1"; }
id=$(field id)
while [ "$(field finished_at)" = null ]; do
    sleep 2
    run=$(api "runs/$id") || fail "$run"
done
[ "$(field state)" = succeeded ] || fail "$run"
echo "Run $id has succeeded."
