# Assertions for tests that are scripts. Sourcing this also puts the tools under test first in PATH.
set -euo pipefail
export PATH=$PREFIX/bin:$PATH

fail() {
    echo "${BASH_SOURCE[-1]##*/}:${BASH_LINENO[-2]}: failed: $*" >&2
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

needs() {
    local tool
    for tool; do
        command -v "$tool" >/dev/null || skip "needs $tool"
    done
}

# succeeds COMMAND... and fails COMMAND... leave all that the command printed in $output.
succeeds() {
    output=$("$@" 2>&1) || fail "$* gave exit code $? and:"$'\n'"$output"
}

fails() {
    ! output=$("$@" 2>&1) || fail "$* succeeded with:"$'\n'"$output"
}

printed() {
    [[ $output == *"$1"* ]] || fail "\"$1\" is not in:"$'\n'"$output"
}

printed_exactly() {
    [[ $output == "$1" ]] || fail "expected \"$1\", but got:"$'\n'"$output"
}

printed_no() {
    [[ $output != *"$1"* ]] || fail "\"$1\" is in:"$'\n'"$output"
}

has_cuda() {
    [[ $(ompi_info --parsable --param mpi all) == *mpi_built_with_cuda_support:value:true* ]]
}
