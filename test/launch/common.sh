# What the launcher's tests share.
# shellcheck source=../support/check.sh
source "$SOURCE/test/support/check.sh"

# shellcheck disable=SC2034 # for the scripts that source this
readonly subject=$PREFIX/test/launch/subject host=$HOSTNAME
unset "${!SLURM_@}" CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER

# exits CODE COMMAND... leaves what the command printed in $output, as `fails` does.
exits() {
    local code=0
    output=$("${@:2}" 2>&1) || code=$?
    ((code == $1)) || fail "${*:2} gave exit code $code, not $1, and:"$'\n'"$output"
}

# printed_lines LINE...: just these, in any order.
printed_lines() {
    output=$(sort <<<"$output")
    printed_exactly "$(printf '%s\n' "$@" | sort)"
}

printed_once() {
    [[ $(grep -cF -- "$1" <<<"$output") == 1 ]] || fail "\"$1\" is not once in:"$'\n'"$output"
}

# eventually COMMAND...: repeats it until it succeeds, for a minute at most.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "this never came true: $*"
        sleep 0.02
    done
}

# Whether every process named in a file pid.* has ended.
ranks_are_gone() {
    local file state
    for file in pid.*; do
        state=$(cat "/proc/$(<"$file")/stat" 2>/dev/null) || continue
        [[ $state == *") Z "* ]] || return 1
    done
    rm pid.*
}
