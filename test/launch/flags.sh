#!/usr/bin/env bash
# mpirun's flags, the ranks' environment, and what is said about a bad command line.
#
# run: unit
# shellcheck disable=SC2016 # the ranks expand the quoted variables
# shellcheck source=common.sh
source "$SOURCE/test/launch/common.sh"

succeeds mpirun -n 2 "$subject" describe : -np 1 "$subject" describe
printed_lines "0/3 app 0, one of 3 on $host" "1/3 app 0, one of 3 on $host" \
    "2/3 app 1, one of 3 on $host"
succeeds "$subject" describe
printed_exactly "0/1 app 0, one of 1 on $host"

succeeds mpiexec --allow-run-as-root --oversubscribe -N 2 sh -c 'echo $OMPI_COMM_WORLD_RANK \
    $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK $OMPI_COMM_WORLD_LOCAL_SIZE'
printed_lines "0 2 0 2" "1 2 1 2"

# A list that names only this machine needs no other launcher.
succeeds mpirun -H "localhost:2,$host,127.0.0.1" sh -c 'echo $OMPI_COMM_WORLD_SIZE'
printed_lines 4 4 4 4
succeeds env SLURM_JOB_ID=1 SLURM_JOB_NODELIST=alias7 SLURMD_NODENAME=alias7 \
    SLURM_TASKS_PER_NODE=3 mpirun echo here
printed_lines here here here

odd=$' a "b" \'c\' $d\t*\\'
KEPT=kept succeeds mpirun -n 1 -x KEPT -x "ODD=$odd" -mca btl self --map-by=slot \
    sh -c 'printf "[%s]" "$KEPT" "$ODD" "$OMPI_MCA_btl" "$@"' sh "$odd" "" -n --mca '\:'
printed_exactly "[kept][$odd][self][$odd][][-n][--mca][:]"
succeeds mpirun -n 1 -x A=all sh -c 'echo "$A $B"' : -n 1 -x B=own sh -c 'echo "$A $B"'
printed_lines "all " "all own"

mkdir "a folder"
echo 'pwd' >own-script
chmod +x own-script
succeeds mpirun -n 1 --wdir "a folder" own-script : -n 1 ./own-script
printed_lines "$(pwd -P)/a folder" "$PWD"

succeeds mpirun --version
printed "mpirun (Opaline MPI) "
succeeds mpirun -h
printed "--report-bindings"

# A rank may start a job of its own, with mpirun or without.
succeeds mpirun -n 2 "$subject" system "'$subject' describe; mpirun -n 2 '$subject' describe"
printed_lines "0/1 app 0, one of 1 on $host" "0/2 app 0, one of 2 on $host" \
    "1/2 app 0, one of 2 on $host"

succeeds mpirun -n 2 --report-paths --mca pml ob1 --mca btl self,sm "$subject" pass
[[ $output =~ shared_memory\ +20\ +20000$'\n' && $output =~ tcp\ +0\ +0 ]] || fail "$output"

# PMIx 5 would have hwloc probe every device, which starts GPU drivers.
succeeds mpirun -n 1 env HWLOC_COMPONENTS_VERBOSE=1 "$subject" pass
printed_exactly ""

# refuses CODE TEXT ARGUMENT...
refuses() {
    exits "$1" mpirun "${@:3}"
    printed_once "$2"
}
refuses 1 'unknown flag "--tag-ouput". Did you mean "--tag-output"?' --tag-ouput true
refuses 1 '-n takes a number from 1 to 1048576, not "0"' -n 0 true
refuses 1 '-np takes a number from 1 to 1048576, not "4x"' -np 4x true
refuses 1 "8192 ranks a node" -n 100000 true
refuses 1 "-n is given twice" -n 1 -n 2 true
refuses 1 "-n must be followed by COUNT" -n
refuses 1 "no program is given" -n 2
refuses 1 "no program is given" true :
refuses 1 "two words" --mca btl=self true
refuses 1 'Did you mean "socket"?' --bind-to sokcet true
refuses 1 "3 ranks do not fit" -n 3 -N 2 true
refuses 1 "--stdin takes a rank from 0 to 1" -n 2 --stdin 2 true
refuses 1 "cannot read absent" --hostfile absent true
refuses 1 'folder "absent" cannot be used' --wdir absent true
refuses 127 '"./absent" was not found' -n 3 ./absent
refuses 126 '"a folder" is not an executable file' -n 3 "a folder"
echo '#!/absent' >own-script
refuses 126 "its interpreter or loader is missing" -n 3 ./own-script
if [[ ! -e $PREFIX/libexec/prrte ]]; then
    exits 127 env PATH=/absent "$PREFIX/bin/mpirun" -H elsewhere.invalid true
    printed "3rd-party/install-prrte"
fi
(
    ulimit -n 64
    refuses 1 "ulimit -Hn" -n 30 true
)
