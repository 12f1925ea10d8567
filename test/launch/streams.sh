#!/usr/bin/env bash
# Output goes out by whole lines and none is lost; input and signals reach the ranks.
#
# run: unit
# shellcheck disable=SC2016 # the ranks expand the quoted variables
# shellcheck source=common.sh
source "$SOURCE/test/launch/common.sh"

in_pieces='r=$OMPI_COMM_WORLD_RANK; for i in $(seq 300); do printf "$r-"; printf "$i-"; echo $r; done'
succeeds mpirun -n 3 sh -c "$in_pieces"
mapfile -t expected < <(printf '%s\n' 0-{1..300}-0 1-{1..300}-1 2-{1..300}-2)
printed_lines "${expected[@]}"

succeeds mpirun -n 2 sh -c 'head -c 300000 /dev/zero | tr "\0" $OMPI_COMM_WORLD_RANK; echo'
output=$(awk '{ print length($0), /^(0+|1+)$/ }' <<<"$output")
printed_lines "300000 1" "300000 1"

succeeds mpirun -n 2 --tag-output sh -c 'printf "one\nunfinished"; echo two >&2; sleep 0.1'
printed "[1,1]<stderr>: two"
succeeds sh -c 'mpirun -n 2 --tag-output printf "one\nunfinished"'
printed_lines "[1,"{0,1}"]<stdout>: "{one,unfinished}

mpirun -n 1 --merge-stderr-to-stdout sh -c 'echo merged >&2' | grep -qx merged

# Bytes pass unchanged both ways, even with a slow reader.
head -c 1000000 /dev/urandom >noise
# shellcheck disable=SC2094 # both only read it
mpirun -n 2 cat <noise | (sleep 0.5 && cmp - noise)
succeeds sh -c 'mpirun -n 30 seq 1000 | (sleep 1 && wc -l)'
printed_exactly 30000
succeeds mpirun -n 2 --stdin 1 sh -c 'echo $OMPI_COMM_WORLD_RANK$(cat)' <<<" reads"
printed_lines 0 "1 reads"
succeeds sh -c 'mpirun -n 1 cat <&-'
printed_exactly ""

exits 141 bash -o pipefail -c 'mpirun -n 2 yes | head -n 1'
printed_exactly y
exits 1 sh -c 'mpirun -n 1 echo lost >/dev/full'
printed "No space left on device"

# A process that a rank leaves behind does not hold the job up.
succeeds mpirun -n 1 sh -c 'sleep 100 & echo $! >pid.0'
kill "$(<pid.0)"
eventually ranks_are_gone

mpirun -n 2 bash -c 'trap "echo got USR1" USR1; trap "echo got INT; exit" INT
    echo ready; for i in {1..600}; do sleep 0.1 & wait; done' >log 2>&1 &
has_twice() {
    [[ $(grep -c "$1" log) == 2 ]]
}
eventually has_twice ready
kill -USR1 $!
eventually has_twice "got USR1"
kill -INT $!
code=0
wait $! || code=$?
((code == 130)) || fail "the exit code is $code"
has_twice "got INT" || fail "$(<log)"
