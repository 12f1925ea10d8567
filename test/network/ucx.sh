#!/usr/bin/env bash
# When pml/ucx is chosen, and what the user is told when UCX cannot start.
#
# run:
set -euo pipefail
unset OMPI_MCA_pml OMPI_MCA_btl
export UCX_TLS=self,sm
"$PREFIX/bin/ompi_info" --parsable --all >info
grep -q '^mca:pml:ucx:' info || { echo "built without UCX"; exit 77; }
ring=$PREFIX/examples/ring

expect() { grep -qE -- "$1" log || { echo "expected /$1/ in:"; cat log; exit 1; }; }
refuse() { ! grep -qE -- "$1" log || { echo "did not expect /$1/ in:"; cat log; exit 1; }; }

"$PREFIX/bin/mpirun" -n 2 --report-paths "$ring" >log 2>&1
refuse '^ *ucx +[1-9]'

"$PREFIX/bin/mpirun" -np 2 --npernode 2 --mca btl ^openib,smcuda --mca pml ucx \
    --mca pml_ucx_devices any --mca pml_ucx_tls any -x LD_LIBRARY_PATH --report-paths \
    "$ring" >log 2>&1
expect '^ *ucx +[1-9]'

if "$PREFIX/bin/mpirun" -n 1 env OMPI_MCA_pml=ucx "$ring" : -n 1 "$ring" >log 2>&1; then
    echo "ranks with different pmls ran" && exit 1
fi
expect 'pml (ucx|ob1).*pml (ucx|ob1)'

# A worker that fails as UCX's does when the program's PTX is newer than the driver.
cat >broken.c <<'END'
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *parameters,
                               ucp_worker_h *worker)
{
    ucs_error("cudaStreamCreate() failed: the provided PTX was compiled with an unsupported toolchain");
    return UCS_ERR_IO_ERROR;
}
END
# shellcheck disable=SC2046
cc -shared -fPIC broken.c -o broken.so $(pkg-config --cflags --libs ucx) ||
    { echo "UCX's headers are not installed here"; exit 77; }
if ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 "$PREFIX/bin/mpirun" -n 2 --mca pml ucx \
    -x LD_PRELOAD="$PWD/broken.so" "$ring" >log 2>&1; then
    echo "a job ran without the pml that it demanded" && exit 1
fi
expect 'could not create its worker \(Input/output error\): cudaStreamCreate.*PTX'
expect '-arch'
