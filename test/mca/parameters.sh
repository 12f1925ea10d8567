#!/usr/bin/env bash
# Where parameters come from, what is said about bad ones, and how components are selected.
#
# run: unit
# shellcheck source=../support/check.sh
source "$SOURCE/test/support/check.sh"

unset "${!OMPI_MCA_@}"
export HOME=$PWD
ring=$PREFIX/examples/ring

# A copy of the install, whose site file this test may write.
mkdir -p .openmpi site/etc
cp -R "$PREFIX/bin" "$PREFIX/lib" site
value_is() {
    succeeds "${@:2}" site/bin/ompi_info --parsable --param btl self
    printed ":btl_self_priority:value:$1"$'\n'
}
value_is 100
echo "btl_self_priority = 1" >site/etc/openmpi-mca-params.conf
value_is 1
echo "btl_self_priority = 2" >.openmpi/mca-params.conf
value_is 2
echo "btl_self_priority = 3" >named.conf
export OMPI_MCA_mca_base_param_files=named.conf
value_is 3
value_is 4 env OMPI_MCA_btl_self_priority=4
value_is 5 env OMPI_MCA_btl_self_priority=4 mpirun -n 1 --mca btl_self_priority 5
rm named.conf
fails mpirun -n 1 "$ring"
printed "cannot read named.conf"
unset OMPI_MCA_mca_base_param_files

printf '\nbtl_self_priority = high\n' >.openmpi/mca-params.conf
for launcher in "mpirun -n 2" env; do
    # shellcheck disable=SC2086 # a command and its flags
    fails $launcher "$ring"
    printed 'mca-params.conf:2: parameter "btl_self_priority" cannot be "high"'
    printed "an integer from 0 to"
done
rm .openmpi/mca-params.conf

succeeds mpirun -n 3 --mca btl_self_eagr_limit 1k "$ring"
printed 'unknown parameter "btl_self_eagr_limit" is ignored. Did you mean "btl_self_eager_limit"?'
[[ $(grep -c unknown <<<"$output") == 1 ]] || fail "it was said more than once: $output"

fails mpirun -n 2 --mca btl slef,sm "$ring"
printed 'there is no btl component "slef". Did you mean "self"?'
fails mpirun -n 2 --mca btl self,^sm "$ring"
printed "A ^ comes once"
fails mpirun -n 1 --mca pml ^ob1,ucx "$ring"
printed "ob1: it is excluded by --mca pml ^ob1,ucx"

# Settings from Open MPI job scripts change nothing and print nothing.
plain=$(mpirun -n 2 "$ring" | sort)
for settings in "btl ^openib,smcuda --mca coll ^hcoll --mca mtl ^ofi --mca osc ucx" \
    "btl self,vader --mca btl_vader_single_copy_mechanism none --mca pml ob1" \
    "btl Self,smcuda --mca mpi_leave_pinned 0 --mca opal_warn_on_missing_libcuda 0"; do
    # shellcheck disable=SC2086 # several words
    succeeds mpirun -n 2 --mca $settings "$ring"
    [[ $(sort <<<"$output") == "$plain" ]] || fail "--mca $settings gave: $output"
done

# UCX is slow to load, so a job on one node must leave its DSO alone.
succeeds env LD_DEBUG=files mpirun -n 2 --mca pml_ucx_priority 1 "$ring"
printed libmpi_abi
printed_no mca_pml_ucx
