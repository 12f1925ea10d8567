/* Reads what this process holds from the kernel and the allocator. */
#include "test/support/usage.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long count_entries(const char *path)
{
    long count = 0;
    DIR *folder = opendir(path);
    if (!folder) {
        abort();
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        count += entry->d_name[0] != '.';
    }
    closedir(folder);
    return count;
}

/* How many lines hold `text`. `number` is what follows it in the last of them. */
static long scan_lines(const char *path, const char *text, long *number)
{
    long count = 0;
    char line[512];
    FILE *file = fopen(path, "r");
    if (!file) {
        abort();
    }
    while (fgets(line, sizeof line, file)) {
        const char *found = strstr(line, text);
        if (found) {
            count++;
            *number = strtol(found + strlen(text), NULL, 10);
        }
    }
    fclose(file);
    return count;
}

usage_t usage_now(void)
{
    struct mallinfo2 heap = mallinfo2();
    long kibibytes = 0;
    usage_t usage = {.descriptors = count_entries("/proc/self/fd"),
                     .threads = count_entries("/proc/self/task"),
                     .heap_bytes = (long) (heap.uordblks + heap.hblkhd)};
    usage.shared_mappings = scan_lines("/proc/self/maps", " rw-s ", &(long){0});
    scan_lines("/proc/self/status", "RssShmem:", &kibibytes);
    usage.shared_bytes = kibibytes * 1024;
    return usage;
}
