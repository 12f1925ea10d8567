#!/usr/bin/env bash
# With accelerator_cuda_nvtx, a profiler sees every call and its GPU work begin and end.
#
# run: gpu
source "$SOURCE/test/support/check.sh"
needs nvcc
headers=$(dirname "$(readlink -f "$(command -v nvcc)")")/../include
[[ -e $headers/nvtx3/nvToolsExt.h ]] || skip "needs the NVTX headers"
cc -shared -fPIC -I"$headers" "$SOURCE/test/cuda/inputs/profiler.c" -o profiler.so
export NVTX_INJECTION64_PATH=$PWD/profiler.so

count() {
    grep -c "^$1" <<<"$output"
}

succeeds mpirun -n 1 "$PREFIX/test/cuda/transfer" device
printed_no "MPI"
succeeds mpirun -n 1 --mca accelerator_cuda_nvtx 1 "$PREFIX/test/cuda/transfer" device
printed "push MPI_Sendrecv"$'\n'"start MPI kernel"$'\n'"end"
[[ $(count push) == $(count pop) && $(count start) == $(count end) ]] || fail "unbalanced: $output"
