/* Finds the install from the path of the loaded library. */
#include "opal/util/prefix.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

static char library[PATH_MAX];
static const char *prefix = "/";

/* The loader's path may be relative, so it is resolved before the program can change folder. */
__attribute__((constructor)) static void find_prefix(void)
{
    Dl_info place;
    if (dladdr(library, &place) && realpath(place.dli_fname, library)) {
        prefix = dirname(dirname(library));
    }
}

const char *opal_install_prefix(void)
{
    return prefix;
}
