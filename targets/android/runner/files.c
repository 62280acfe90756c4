// A source's own headers, as files for the driver's compiler to find.
#include "runner.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    remove(path);
    return 0;
}

void remove_tree(void *path) { nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS); }

static size_t climbs(const char *name) {
    size_t count = 0;
    for (; (name = strstr(name, "..")); name += 2) count++;
    return count;
}

static bool write_file(char *path, Bytes text) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    if (!file) return false;
    bool whole = fwrite(text.data, 1, text.size, file) == text.size;
    return !fclose(file) && whole;
}

// The folder is deep enough that names which climb out of it with ".." stay in the runner's own.
const char *write_headers(const Json *headers) {
    char here[PATH_MAX];
    size_t depth = 0;
    EACH(header, headers) depth = MOST(depth, climbs(as_string(element(header, 0))));
    if (!getcwd(here, sizeof here)) fail("device", "the runner's folder is gone");
    char *folder = format("%s/headers", here);
    defer(remove_tree, folder);
    for (; depth && strlen(folder) < PATH_MAX; depth--) folder = format("%s/in", folder);
    EACH(header, headers) {
        const char *name = as_string(element(header, 0));
        if (*name == '/') fail("build", "cannot include %s: give its path relative to the kernel's file", name);
        if (!write_file(format("%s/%s", folder, name), as_bytes(element(header, 1))))
            fail("build", "cannot include %s: %s", name, strerror(errno));
    }
    return folder;
}
