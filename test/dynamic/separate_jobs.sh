#!/usr/bin/env bash
# Jobs that share no launcher find each other by name and connect, and one notices the other's death.
#
# run: unit
# shellcheck source=../support/check.sh
source "$SOURCE/test/support/check.sh"

party=$PREFIX/test/dynamic/party

mpirun --timeout 60 -n 2 "$party" server "service $$" >server.log 2>&1 &
succeeds mpirun -n 3 "$party" client "service $$"
printed_exactly "client got 401"
wait $!
succeeds cat server.log
printed_exactly "server got 903"

timeout 60 "$party" server "service $$" >server.log 2>&1 &
succeeds mpirun -n 2 "$party" client "service $$"
printed_exactly "client got 100"
wait $!

timeout 60 "$party" quitter ./port &
fails mpirun --timeout 60 -n 2 "$party" server ./port
printed_no "--timeout"
printed "ended"
