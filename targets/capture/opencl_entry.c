// The ways into the OpenCL recorder. As a layer of the loader it sees every program. Many loaders have no layers, so
// it is preloaded too and answers those who look its functions up, and stands aside once the layer is in place.
#include "opencl_api.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DISPATCH = 256 };

Api real;
static Api linked;  // what the program would have called
static bool is_layer;

EXPORT Status clGetLayerInfo(uint32_t what, size_t room, void *value, size_t *size) {
    uint32_t version = LAYER_API_VERSION_100;
    if (what != LAYER_API_VERSION || (value && room < sizeof version)) return INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size) *size = sizeof version;
    return 0;
}

EXPORT Status clInitLayer(uint32_t count, void *const *below, uint32_t *own_count, void *const **own) {
    static void *dispatch[MAX_DISPATCH];  // the loader fills the gaps from below
    count = count < MAX_DISPATCH ? count : MAX_DISPATCH;
#define TAKE(place, result, name, ...) if (place < count) *(void **)&real.name = below[place];
#define WATCH(place, result, name, ...) dispatch[place] = (void *)on_##name;
    CALLED(TAKE) WATCHED(TAKE) WATCHED(WATCH)
    *own_count = count;
    *own = dispatch;
    is_layer = true;
    return 0;
}

// Later loaders take a layer only if it has these two as well.
EXPORT Status clInitLayerWithProperties(uint32_t count, void *const *below, uint32_t *own_count, void *const **own, const void *properties) {
    (void)properties;
    return clInitLayer(count, below, own_count, own);
}

EXPORT Status clDeinitLayer(void) { return 0; }

#if defined __GLIBC__ && (defined __x86_64__ || defined __aarch64__)
#define WATCHES_LOOKUPS
#if __GLIBC_PREREQ(2, 34)
#define DLSYM_VERSION "GLIBC_2.34"
#elif defined __x86_64__
#define DLSYM_VERSION "GLIBC_2.2.5"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#endif
#endif

typedef void *LookUp(void *, const char *);

static LookUp *real_dlsym(void) {
#ifdef WATCHES_LOOKUPS
    static LookUp *found;
    return found ? found : (found = (LookUp *)dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION));
#else
    return dlsym;
#endif
}

static bool is_loader(const char *path) {
    const char *name = path ? strrchr(path, '/') : NULL;
    return name && !strncmp(name, "/libOpenCL", 10);
}

static int find_loader(struct dl_phdr_info *library, size_t size, void *path) {
    (void)size;
    if (!is_loader(library->dlpi_name)) return 0;
    *(const char **)path = library->dlpi_name;
    return 1;
}

// A Python extension's loader is private to it, so it does not come next in the search order.
static void link_loader(void) {
    const char *path = NULL;
    void *loader = RTLD_NEXT;
    if (!real_dlsym()(RTLD_NEXT, "clEnqueueNDRangeKernel") && dl_iterate_phdr(find_loader, &path))
        loader = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
#define LINK(place, result, name, ...) *(void **)&linked.name = loader ? real_dlsym()(loader, #name) : NULL;
    CALLED(LINK) WATCHED(LINK)
    dlerror();
    if (!is_layer) real = linked;
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

#define PRELOADED(place, result, name, parameters, arguments) \
    static result preloaded_##name parameters { \
        pthread_once(&once, link_loader); \
        if (!linked.name) return _Generic((result)0, Status: INVALID_OPERATION, Handle: NULL); \
        return (is_layer ? linked.name : on_##name) arguments; \
    } \
    EXPORT result name parameters __attribute__((alias("preloaded_" #name)));
WATCHED(PRELOADED)

#ifdef WATCHES_LOOKUPS
__attribute__((noinline)) static void *looked_up(void *library, const char *wanted) {
    void *found = real_dlsym()(library, wanted);
    Dl_info home;
    if (!found || !dladdr(found, &home) || !is_loader(home.dli_fname)) return found;
    pthread_once(&once, link_loader);
#define OURS(place, result, name, ...) if (found == *(void **)&linked.name) return (void *)preloaded_##name;
    WATCHED(OURS)
    return found;
}

// The last call must be a jump, as it is at -O2: RTLD_NEXT and RTLD_DEFAULT mean something else for each caller.
EXPORT void *dlsym(void *library, const char *name) {
    if (library != RTLD_NEXT && library != RTLD_DEFAULT && name[0] == 'c' && name[1] == 'l') return looked_up(library, name);
    return real_dlsym()(library, name);
}
#endif
