// Devices as the driver describes them, in the fields of targets/device.py.
#include "opencl.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

enum { MAX_PLATFORMS = 8, MAX_DEVICES = 8 };

typedef struct { Device device; const char *id; } Listed;

Device device;

// Answers have 32 or 64 bits, and the low ones come first. 0 from a driver that is older than the query.
static uint64_t number_of(const Device *d, uint32_t what) {
    uint64_t number = 0;
    size_t size = 0;
    if (cl.GetDeviceInfo(d->handle, what, 0, NULL, &size) || size > sizeof number) return 0;
    return cl.GetDeviceInfo(d->handle, what, size, &number, NULL) ? 0 : number;
}

uint64_t device_number(uint32_t what) { return number_of(&device, what); }

static Bytes bytes_of(Status (*ask)(Handle, QUERY), Handle handle, uint32_t what) {
    size_t size = 0;
    if (ask(handle, what, 0, NULL, &size)) size = 0;
    char *value = scratch(size + 1, 1);
    return (Bytes){value, size && !ask(handle, what, size, value, NULL) ? size : 0};
}

// With single spaces between its words, and none round them.
static char *words_of(Bytes answer) {
    char *words = scratch(answer.size + 1, 1), *out = words;
    for (const unsigned char *at = (const unsigned char *)answer.data; *at; at++)
        if (!isspace(*at)) *out++ = *at;
        else if (out > words && at[1] && !isspace(at[1])) *out++ = ' ';
    return words;
}

static char *text_of(const Device *d, uint32_t what) { return words_of(bytes_of(cl.GetDeviceInfo, d->handle, what)); }

static char *platform_text(const Device *d, uint32_t what) {
    return words_of(bytes_of(cl.GetPlatformInfo, d->platform, what));
}

static size_t list_devices(Listed *into) {
    load_opencl();
    Handle platforms[MAX_PLATFORMS], handles[MAX_DEVICES];
    uint32_t platform_count = 0, count;
    size_t found = 0;
    cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    for (uint32_t p = 0; p < LEAST(platform_count, MAX_PLATFORMS); p++) {
        if (cl.GetDeviceIDs(platforms[p], UINT32_MAX, MAX_DEVICES, handles, &count)) continue;
        for (uint32_t i = 0; i < LEAST(count, MAX_DEVICES); i++) {
            Device d = {.platform = platforms[p], .handle = handles[i]};
            d.is_cpu = number_of(&d, DEVICE_TYPE) & TYPE_CPU;
            if (number_of(&d, DEVICE_AVAILABLE) && number_of(&d, DEVICE_COMPILER_AVAILABLE))
                into[found++] = (Listed){d, format("opencl:%u.%u", p, i)};
        }
    }
    if (!found) fail("device", "the phone's OpenCL library has no device that can compile kernels");
    return found;
}

// On a CPU the runtime matters, not who made the chip.
static const char *vendor_of(const Device *d) {
    static const char *const known[] = {"nvidia", "amd", "intel", "qualcomm", "imagination", "arm"};
    if (d->is_cpu && strstr(platform_text(d, PLATFORM_NAME), "Portable Computing Language")) return "pocl";
    char *maker = d->is_cpu ? platform_text(d, PLATFORM_VENDOR) : text_of(d, DEVICE_VENDOR);
    for (char *at = maker; *at; at++) *at = tolower((unsigned char)*at);
    for (size_t i = 0; i < COUNT(known); i++)
        if (strstr(maker, known[i])) return known[i];
    return maker;
}

// Older Adrenos are all called "QUALCOMM Adreno(TM)", and have their model at the end of their version.
static const char *name_of(const Device *d) {
    const char *name = text_of(d, DEVICE_NAME), *model = strstr(text_of(d, DEVICE_VERSION), "Adreno");
    return model && !strpbrk(name, "0123456789") ? format("QUALCOMM %s", model) : name;
}

static void put_features(const Device *d) {
    static const char *const meanings[][2] = {
        {"cl_khr_fp64", "fp64"}, {"cl_khr_fp16", "fp16"}, {"cl_khr_subgroups", "subgroups"},
        {"cl_intel_subgroups", "subgroups"}, {"cl_intel_required_subgroup_size", "wave-size"},
        {"cl_qcom_reqd_sub_group_size", "wave-size"},
    };
    put_open("features", '[');
    for (char *rest = text_of(d, DEVICE_EXTENSIONS), *extension; (extension = strsep(&rest, " ")) && *extension;) {
        put_string(NULL, extension);
        for (size_t i = 0; i < COUNT(meanings); i++)
            if (!strcmp(extension, meanings[i][0])) put_string(NULL, meanings[i][1]);
    }
    if (number_of(d, DEVICE_IMAGE_SUPPORT)) put_string(NULL, "images");
    if (number_of(d, DEVICE_SINGLE_FP_CONFIG) & FP_DENORM) put_string(NULL, "denormals");
    if (number_of(d, DEVICE_MAX_SUBGROUPS)) put_string(NULL, "subgroups");
    unsigned major, minor;
    if (sscanf(text_of(d, DEVICE_C_VERSION), "OpenCL C %1u.%1u", &major, &minor) == 2)
        put_string(NULL, format("CL%u.%u", major, minor));
    Bytes all = bytes_of(cl.GetDeviceInfo, d->handle, DEVICE_C_VERSIONS);
    const struct { uint32_t number; char name[64]; } *versions = (const void *)all.data;
    for (size_t i = 0; i < all.size / sizeof *versions; i++)
        put_string(NULL, format("CL%u.%u", versions[i].number >> 22, versions[i].number >> 12 & 0x3FF));
    put_close(']');
}

static void put_device(const Device *d, const char *id) {
    struct utsname system;
    uname(&system);
    put_open(NULL, '{');
    put_string("id", id);
    put_string("name", name_of(d));
    put_string("language", "opencl");
    put_string("kind", d->is_cpu ? "cpu" : "gpu");
    put_string("vendor", vendor_of(d));
    put_string("architecture", d->is_cpu ? system.machine : name_of(d));
    put_string("driver", text_of(d, DRIVER_VERSION));
    put_string("compiler", platform_text(d, PLATFORM_VERSION));
    put_unsigned("compute_units", number_of(d, DEVICE_COMPUTE_UNITS));
    put_unsigned("max_block", number_of(d, DEVICE_MAX_GROUP));
    put_unsigned("local_memory", number_of(d, DEVICE_LOCAL_MEMORY));
    put_unsigned("global_memory", number_of(d, DEVICE_GLOBAL_MEMORY));
    put_unsigned("cache", number_of(d, DEVICE_CACHE_SIZE));
    put_unsigned("vector_bytes", d->is_cpu ? MOST(16, 4 * number_of(d, DEVICE_NATIVE_FLOATS)) : 16);
    put_unsigned("warp", d->is_cpu ? 1 : MOST(1, number_of(d, DEVICE_GROUP_MULTIPLE)));
    put_unsigned("image_texels", number_of(d, DEVICE_IMAGE_SUPPORT) ? number_of(d, DEVICE_IMAGE_TEXELS) : 0);
    put_features(d);
    put_close('}');
}

void put_devices(void) {
    Listed all[MAX_PLATFORMS * MAX_DEVICES];
    size_t count = list_devices(all);
    put_open("devices", '[');
    for (size_t i = 0; i < count; i++) put_device(&all[i].device, all[i].id);
    put_close(']');
}

// A verdict holds for one driver, so a phone that was updated since it was listed is not the same device.
static Device find_device(const Json *wanted) {
    Listed all[MAX_PLATFORMS * MAX_DEVICES];
    const char *name = as_string(member(wanted, "name")), *driver = as_string(member(wanted, "driver"));
    for (size_t i = 0, count = list_devices(all); i < count; i++)
        if (!strcmp(name_of(&all[i].device), name) && !strcmp(text_of(&all[i].device, DRIVER_VERSION), driver))
            return all[i].device;
    fail("device", "%s with driver %s is not among the phone's OpenCL devices", name, driver);
}

void open_device(const Json *wanted) {
    if (device.queue) fail("device", "the runner has a device open already");
    Device d = find_device(wanted);
    Status status;
    d.context =
        cl.CreateContext((intptr_t[]){CONTEXT_PLATFORM, (intptr_t)d.platform, 0}, 1, &d.handle, NULL, NULL, &status);
    if (!status) d.queue = cl.CreateCommandQueue(d.context, d.handle, QUEUE_PROFILING_ENABLE, &status);
    if (status) fail("device", "the driver refuses to open it (%s)", status_name(status));
    device = d;
}
