// Finds the vendor's OpenCL library, which is no part of Android and is in another place on each make of phone.
#include "opencl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __LP64__
#define LIB "lib64"
#else
#define LIB "lib"
#endif

static const char *const folders[] = {
    "",  // the linker's own search
    "/vendor/" LIB "/", "/vendor/" LIB "/egl/", "/system/vendor/" LIB "/", "/system/vendor/" LIB "/egl/",
    "/odm/" LIB "/", "/system/" LIB "/", "/system/" LIB "/egl/",
};
static const char *const names[] = {
    "libOpenCL.so", "libOpenCL-pixel.so", "libOpenCL_adreno.so", "libGLES_mali.so", "libmali.so", "libPVROCL.so",
};

Api cl;

// Gives the name of a function that the library lacks. A Pixel's must be switched on, and has a look-up of its own.
static const char *bind_by_name(void *library) {
    void (*enable)(void) = dlsym(library, "enableOpenCL");
    if (enable) enable();
    void *(*look_up)(const char *) = dlsym(library, "loadOpenCLPointer");
#define BY_NAME(place, result, name, parameters) \
    if (!(cl.name = look_up ? look_up("cl" #name) : dlsym(library, "cl" #name))) return "cl" #name;
    OPENCL(BY_NAME)
    return NULL;
}

// A driver that expects a loader in front of it exports little, and its platform points to a table of the rest.
static bool bind_by_table(void *library) {
    void *(*look_up)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    Status (*list)(uint32_t, Handle *, uint32_t *) = look_up ? look_up("clIcdGetPlatformIDsKHR") : NULL;
    Handle platform = NULL;
    if (!list || list(1, &platform, NULL) || !platform) return false;
    void **table = *(void ***)platform;
#define BY_PLACE(place, result, name, parameters) \
    if (!(cl.name = place ? table[place] : (void *)list)) return false;
    OPENCL(BY_PLACE)
    return true;
}

// Gives NULL if it serves, "" if it is not there, and else what is wrong with it.
static const char *try_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return access(path, F_OK) ? "" : format("%s", dlerror());
    const char *missing = bind_by_name(library);
    if (missing && !bind_by_table(library)) return format("%s lacks %s", path, missing);
    uint32_t platforms = 0;
    return cl.GetPlatformIDs(0, NULL, &platforms) || !platforms ? format("%s has no platform", path) : NULL;
}

void load_opencl(void) {
    static bool loaded;
    const char *first_problem = "";
    for (size_t i = 0; !loaded && i < COUNT(names) * COUNT(folders); i++) {
        const char *problem = try_library(format("%s%s", folders[i % COUNT(folders)], names[i / COUNT(folders)]));
        if (!problem) loaded = true;
        else if (!*first_problem) first_problem = problem;
    }
    if (loaded) return;
    if (*first_problem) fail("device", "the phone's OpenCL library cannot be used: %s", first_problem);
    fail("device",
         "the phone has no OpenCL library: there is no libOpenCL.so, libGLES_mali.so or libPVROCL.so in /vendor/" LIB);
}

const char *status_name(Status status) {
    static const char *const known[] = {
        [3] = "COMPILER_NOT_AVAILABLE", [4] = "MEM_OBJECT_ALLOCATION_FAILURE", [5] = "OUT_OF_RESOURCES",
        [6] = "OUT_OF_HOST_MEMORY", [7] = "PROFILING_INFO_NOT_AVAILABLE", [10] = "IMAGE_FORMAT_NOT_SUPPORTED",
        [11] = "BUILD_PROGRAM_FAILURE", [13] = "MISALIGNED_SUB_BUFFER_OFFSET",
        [14] = "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST", [30] = "INVALID_VALUE", [36] = "INVALID_COMMAND_QUEUE",
        [38] = "INVALID_MEM_OBJECT", [39] = "INVALID_IMAGE_FORMAT_DESCRIPTOR", [40] = "INVALID_IMAGE_SIZE",
        [42] = "INVALID_BINARY", [43] = "INVALID_BUILD_OPTIONS", [50] = "INVALID_ARG_VALUE", [51] = "INVALID_ARG_SIZE",
        [52] = "INVALID_KERNEL_ARGS", [54] = "INVALID_WORK_GROUP_SIZE", [55] = "INVALID_WORK_ITEM_SIZE",
        [56] = "INVALID_GLOBAL_OFFSET", [59] = "INVALID_OPERATION", [61] = "INVALID_BUFFER_SIZE",
        [63] = "INVALID_GLOBAL_WORK_SIZE", [65] = "INVALID_IMAGE_DESCRIPTOR",
    };
    bool is_known = status < 0 && status > -(Status)COUNT(known) && known[-status];
    return is_known ? known[-status] : format("OpenCL error %d", status);
}

void check_memory(Status status) {
    if (status == ALLOCATION_FAILURE || status == OUT_OF_HOST_MEMORY || status == INVALID_BUFFER_SIZE)
        fail("memory", "the device is out of memory (%s)", status_name(status));
}

void check(Status status) {
    check_memory(status);
    if (status) fail("crash", "the device faulted, probably on an illegal access (%s)", status_name(status));
}
