#!/usr/bin/env bash
# The report of what blocked ranks wait for: when it comes, when it does not, and with --timeout.
#
# run: unit
# shellcheck source=common.sh
source "$SOURCE/test/launch/common.sh"

export OMPI_MCA_opal_hang_report=1
mpirun -n 2 "$subject" thread >thread.log 2>&1 &
with_thread=$!
mpirun -n 1 "$subject" pass : -n 1 sh -c "sleep 2.5; '$subject' pass" >late.log 2>&1 &
with_late_rank=$!
mpirun --timeout 2 --mca opal_hang_report 0 -n 1 "$subject" deadlock : -n 1 sleep 60 \
    >timeout.log 2>&1 &
with_timeout=$!

mpirun -n 4 "$subject" deadlock >log 2>&1 &
eventually grep -q "every rank has been blocked" log
succeeds kill -TERM $! # which shows that the job went on
wait $! || true
output=$(<log)
printed_once "blocked in MPI for 1 s"
printed "rank 0: in MPI_Recv, waiting for a message from rank 1 with tag 77 on MPI_COMM_WORLD"
printed "rank 1: in MPI_Recv, waiting for a message from rank 0 with tag 77 on MPI_COMM_WORLD"
printed ": in MPI_Barrier"

wait "$with_thread" "$with_late_rank"
succeeds cat thread.log late.log
printed_exactly ""

code=0
wait "$with_timeout" || code=$?
((code == 124)) || fail "the exit code is $code"
output=$(<timeout.log)
printed_no "every rank has been blocked"
printed "after its --timeout of 2 s"
printed "1: MPI is not started"
