/* Runs another program and collects what it prints. */
#pragma once

#include <stdbool.h>

/* `words` ends with NULL, and the first is looked for in PATH. Returns standard output and error
 * together, for the caller to free. `*succeeded` says whether it ran and exited with zero. */
char *command_output(const char *const *words, bool *succeeded);
