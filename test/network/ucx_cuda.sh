#!/usr/bin/env bash
# GPU buffers over a UCX with CUDA: a real one if ucx_info finds that, or else a simulated one.
#
# run: gpu
source "$SOURCE/test/support/check.sh"
[[ $(ompi_info --parsable --all) == *mca:pml:ucx:* ]] || skip "built without UCX"
unset OMPI_MCA_btl
export UCX_TLS=self,sm,cuda
job=(mpirun -n 2 --timeout 100 --mca pml ucx --mca coll ^sm)
direct=$PREFIX/test/network/ucx_direct

if [[ $(ucx_info -d 2>&1 || true) != *cuda_copy* ]]; then
    needs nvcc pkg-config
    pkg-config --exists ucx || skip "needs UCX's headers"
    cuda=$(dirname "$(readlink -f "$(command -v nvcc)")")/..
    # shellcheck disable=SC2046 # several flags
    cc -shared -fPIC -D_GNU_SOURCE -I"$cuda/include" "$SOURCE/test/network/inputs/ucx_with_cuda.c" \
        -o with_cuda.so -L"$cuda/lib64/stubs" -lcuda -Wl,--no-as-needed $(pkg-config --cflags --libs ucx)
    export ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 UCX_WARN_INVALID_CONFIG=n
    job+=(-x "LD_PRELOAD=$PWD/with_cuda.so")

    BROKEN_WORKER=1 succeeds "${job[@]}" "$PREFIX/test/p2p/modes" device
    printed "could not create its worker (Input/output error): cudaStreamCreate"
    printed "-arch"
    printed "GPU data goes through the host instead"

    # With one worker even the first message, which meets a stream capture, is UCX's to copy.
    succeeds "${job[@]}" --mca pml_ucx_early_cuda 1 "$PREFIX/test/cuda/lifetime" early
fi

succeeds "${job[@]}" "$direct" hide
printed_exactly ""
fails "${job[@]}" --mca pml_ucx_early_cuda 1 "$direct" hide
succeeds "${job[@]}" --mca pml_ucx_staged_limit 0 "$direct"
printed_exactly ""
succeeds "${job[@]}" --mca pml_ucx_staged_limit 0 --mca pml_ucx_early_cuda 1 "$direct"
UCX_RNDV_THRESH=inf succeeds "${job[@]}" --mca pml_ucx_staged_limit 0 "$direct"
for program in modes partitioned threads; do
    succeeds "${job[@]}" "$PREFIX/test/p2p/$program" device
done
succeeds "${job[@]}" "$PREFIX/test/cuda/lifetime" early
