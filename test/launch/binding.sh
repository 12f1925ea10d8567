#!/usr/bin/env bash
# Which processors and GPU each rank gets: really on this machine, and on described larger ones.
#
# run: unit
# shellcheck disable=SC2016 # the ranks expand the quoted variables
# shellcheck source=common.sh
source "$SOURCE/test/launch/common.sh"

# A lone rank keeps every processor for its threads, and so does each of too many.
mask=$(grep Cpus_allowed_list /proc/self/status)
for ranks in 1 $(($(nproc) + 1)); do
    succeeds mpirun -n "$ranks" grep Cpus_allowed_list /proc/self/status
    output=$(sort -u <<<"$output")
    printed_exactly "$mask"
done
if (($(nproc) > 1)); then
    succeeds mpirun -n 2 grep Cpus_allowed_list /proc/self/status
    [[ $(sort -u <<<"$output" | grep -cvxF "$mask") == 2 ]] || fail "not two shares: $output"
    last=${mask##*[-,]}
    succeeds taskset -c "$last" mpirun -n 1 --bind-to core grep Cpus_allowed_list /proc/self/status
    printed_exactly "Cpus_allowed_list:"$'\t'"$last"
fi

# binds "EACH RANK'S PROCESSORS" FLAG...
binds() {
    succeeds mpirun --report-bindings "${@:2}" true
    output=$(sed 's/.*not bound/-/; s/.*processors //' <<<"$output" | paste -sd ' ')
    printed_exactly "$1"
}

# Two packages, each of two NUMA nodes, each of two cores with two threads.
export HWLOC_SYNTHETIC="package:2 l3:2 [numa] core:2 pu:2"
binds "0-15" -n 1
binds "0-7 8-15" -n 2
binds "0-3 4-9 10-15" -n 3
binds "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15"
binds "0 1 2-3 4 5 6-7 8 9 10-11 12 13 14-15" -n 12
binds "- - - - - - - - - - - - - - - - -" -n 17
binds "- -" -n 2 --bind-to none
binds "0-1 2-3 4-5" -n 3 --bind-to core
binds "0 2 4" -n 3 --bind-to hwthread
binds "0 1 2" -n 3 --bind-to hwthread --use-hwthread-cpus
binds "0-7 8-15 0-7" -n 3 --bind-to socket
binds "0-3 4-7 8-11" -n 3 --bind-to numa
binds "0-7 0-7 0-7" -n 3 --map-by core --bind-to package
binds "0-3 8-11 4-7 12-15" -n 4 --map-by socket
binds "0-1 8-9 2-3" -n 3 --map-by socket --bind-to core:overload-allowed
binds "0-1 2-3 8-9 10-11" -n 4 --map-by socket --rank-by core --bind-to core
binds "0-3 4-7 8-11 12-15" --map-by ppr:2:socket
binds "0-5 6-11" --map-by slot:PE=3
binds "0-3 4-7" -n 2 --map-by L3cache
OMPI_MCA_hwloc_base_binding_policy=none binds "- -" -n 2
binds "0-1 8-9" -n 2 --mca rmaps_base_mapping_policy socket --mca hwloc_base_binding_policy none \
    --bind-to core
fails mpirun -n 1 --map-by numa:pe=3 true
printed "each rank is to get 3 processors, but only 2"
unset HWLOC_SYNTHETIC

# describe_machine GPUS...: a package of four cores for each number, with that many GPUs and a
# network card.
describe_machine() {
    local package=0 bus=16 gpus core i
    sets() {
        printf 'cpuset="0x%x" complete_cpuset="0x%x" nodeset="0x%x" complete_nodeset="0x%x"' \
            "$1" "$1" "$2" "$2"
    }
    device() {
        printf '<object type="PCIDev" pci_busid="0000:%02x:00.0" pci_type="%s [0000:0000] a1"/>\n' \
            $((bus++)) "$1"
    }
    echo '<topology version="2.0">'
    echo "<object type=\"Machine\" os_index=\"0\" $(sets $((16 ** $# - 1)) $((2 ** $# - 1)))>"
    for gpus; do
        local whole
        whole="os_index=\"$package\" $(sets $((15 << 4 * package)) $((1 << package)))"
        echo "<object type=\"Package\" $whole><object type=\"NUMANode\" $whole/>"
        for ((core = 4 * package; core < 4 * package + 4; core++)); do
            echo "<object type=\"PU\" os_index=\"$core\" $(sets $((1 << core)) $((1 << package)))/>"
        done
        device "0207 [15b3:1021]"
        for ((i = 0; i < gpus; i++)); do
            device "0302 [10de:2330]"
        done
        echo "</object>"
        package=$((package + 1))
    done
    echo "</object></topology>"
} >machine.xml

# sees "EACH RANK'S CUDA_VISIBLE_DEVICES" FLAG...
sees() {
    succeeds mpirun --bind-gpu "${@:2}" sh -c 'echo $OMPI_COMM_WORLD_RANK $CUDA_VISIBLE_DEVICES'
    output=$(sort -n <<<"$output" | cut -d ' ' -f 2 | paste -sd ' ')
    printed_exactly "$1"
}

export HWLOC_XMLFILE=$PWD/machine.xml
describe_machine 2 2
sees "0,1,2,3 1,2,3,0 2,3,0,1 3,0,1,2" -n 4
sees "0,1,2,3 2,3,0,1" -n 2
sees "0,1,2,3 2,3,0,1 1,2,3,0 3,0,1,2" -n 4 --map-by socket
sees "0,1,2,3 1,2,3,0 2,3,0,1" -n 3 --bind-to none
CUDA_VISIBLE_DEVICES=3,0 sees "0,3 0,3 3,0 3,0" -n 4
CUDA_VISIBLE_DEVICES=2,7,1 sees "2 2" -n 2
CUDA_VISIBLE_DEVICES=GPU-aa,GPU-bb sees "GPU-aa,GPU-bb GPU-bb,GPU-aa" -n 2
succeeds mpirun -n 2 --bind-gpu --report-bindings sh -c 'echo $CUDA_DEVICE_ORDER'
printed "rank 1 on $host is bound to processors 4-7; CUDA_VISIBLE_DEVICES=2,3,0,1, device 0 is \
0000:14:00.0"
printed PCI_BUS_ID
CUDA_VISIBLE_DEVICES="" succeeds mpirun -n 2 --bind-gpu true
printed_once "CUDA_VISIBLE_DEVICES leaves no GPU"

# Sharing evenly comes first, but nobody loses a near GPU to a rank from farther away.
describe_machine 0 1 3 0
sees "2,3,0,1 0,1,2,3 1,2,3,0 3,0,1,2" -n 4
describe_machine 1 1
sees "0,1 0,1 0,1 1,0 1,0" -n 5
sees "0,1 0,1 1,0 1,0" -n 4 --bind-to core
describe_machine 0 0
succeeds mpirun -n 2 --bind-gpu true
printed_once "no NVIDIA GPU was found"
