# What the packaging tests share.
# shellcheck source=../support/check.sh
source "$SOURCE/test/support/check.sh"

export project=$SOURCE/test/package/project

# Runs a build of project/sum.c.
adds_up() {
    succeeds mpirun -n 3 "$@"
    printed_exactly "sum 3 with Opaline"
}

# Runs make in the build folder, apart from any make that started this test.
make_here() {
    succeeds env -u MAKEFLAGS make -C "$PREFIX" "$@"
}
