#!/usr/bin/env bash
# A component that is built outside the tree is found and used. One from another version, or a
# damaged one, is skipped with one message.
#
# run: unit
# shellcheck source=../support/check.sh
source "$SOURCE/test/support/check.sh"

needs pkg-config
read -ra flags < <(PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig pkg-config --cflags --libs opaline-component)
example=$SOURCE/examples/component/skew.c
export OMPI_MCA_mca_base_component_path=/absent:$PWD
mpicc "$SOURCE/test/package/project/sum.c" -o sum

said_once() {
    printed "$1"
    printed "sum 1"
    [[ $(grep -cF "$1" <<<"$output") == 1 ]] || fail "it was said more than once: $output"
}

mpicc "$example" -o mca_coll_skew.so "${flags[@]}"
succeeds mpirun -n 2 ./sum
printed "for others in"
succeeds mpirun -n 2 --mca coll_skew_least_calls 99 --mca coll_skew_least_cals 1 ./sum
printed_no "for others in"
said_once 'Did you mean "coll_skew_least_calls"?'
fails mpirun -n 1 --mca coll skew ./sum
printed "skew: the job has only one rank"

sed 's/^OPAL_COMPONENT/#undef OPALINE_VERSION\n#define OPALINE_VERSION "0.0.1"\n&/' "$example" >old.c
mpicc old.c -o mca_coll_skew.so "${flags[@]}"
succeeds mpirun -n 2 ./sum
said_once "mca_coll_skew.so is skipped: it was built for version 0.0.1"
fails mpirun -n 2 --mca coll skew ./sum
printed "skew: it was built for version 0.0.1"

echo "not a library" >mca_coll_skew.so
succeeds mpirun -n 2 ./sum
said_once "mca_coll_skew.so is skipped: it cannot be loaded"
