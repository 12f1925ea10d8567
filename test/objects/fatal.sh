#!/usr/bin/env bash
# A fatal error ends the job with one message that says what was wrong, and where.
#
# run:
# shellcheck source=../support/check.sh
source "$SOURCE/test/support/check.sh"

mistakes=$PREFIX/test/objects/mistakes

fails mpirun -n 3 "$mistakes" rank
printed "failed in MPI_Send on MPI_COMM_WORLD (MPI_ERR_RANK: invalid rank)"
printed "dest is 7, but must be from 0 to 2"
[[ $(grep -c "dest is 7" <<<"$output") == 1 ]] || fail "the message is repeated: $output"

fails "$mistakes" early
printed "failed in MPI_Comm_size"
printed "call MPI_Init first"

fails mpirun -n 2 "$mistakes" late
printed "MPI has already been finalized"

for mistake in early rank late; do
    succeeds mpirun -n 2 --mca mpi_initial_errhandler mpi_errors_return "$mistakes" $mistake
    printed_exactly ""
done
