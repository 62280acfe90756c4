// Records a CUDA program's launches. The driver loads it through CUDA_INJECTION64_PATH, so it does not matter how the
// program is linked. CUPTI's callbacks give the arguments, and its activity records the time on the device.
#include "cuda_api.h"

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ACTIVITY_BYTES = 1 << 18, IN_FLIGHT = 1 << 18, MAX_DEVICES = 64, EAGER_WAITS = 256 };

#define AS_POINTER(name, parameters) static Status(*name) parameters;
DRIVER(AS_POINTER)
CUPTI(AS_POINTER)

typedef struct { Handle function, stream; } Moment;

// By correlation number, the launches whose times are yet to come.
static struct { uint32_t correlation; Ticket ticket; uint64_t name; } in_flight[IN_FLIGHT];
static __thread bool is_recording;  // our own calls to the driver may be reported too
static bool has_new_sample;

static uint64_t hash_name(const char *name) { return hash_bytes(0, name, strlen(name)); }

// Nobody optimises these from a file of their own, and their buffers would fill the spool.
bool is_a_librarys(const char *name) {
    static const char *const namespaces[] = {"_ZN2at", "_ZN3c10", "_ZN3cub", "_ZN6thrust", "_ZN7cutlass", "_ZN5cudnn"};
    for (size_t at = 0; at < sizeof namespaces / sizeof *namespaces; at++)
        if (!strncmp(name, namespaces[at], strlen(namespaces[at]))) return true;
    return false;
}

// The hashes of the names that may be kernels in the user's files. NULL if those are not known.
static void *own_names;

static void read_own_names(void) {
    char *path, name[256];
    FILE *file = asprintf(&path, "%s/names", getenv("MODELBLASTER_SPOOL")) > 0 ? fopen(path, "re") : NULL;
    while (file && fscanf(file, "%255s", name) == 1) table_put(&own_names, hash_name(name), &own_names);
    if (file) fclose(file);
}

// A mangled name starts with its namespaces and itself, each after its length.
static bool is_the_users(const char *symbol) {
    const char *name = symbol;
    size_t length = strlen(symbol);
    if (!strncmp(symbol, "_Z", 2)) {
        bool is_nested = symbol[2] == 'N';
        char *at = (char *)symbol + 2 + is_nested;
        do {
            at += *at == 'L';
            length = strtoul(at, &at, 10);
            name = at;
            at += strnlen(at, length);
        } while (is_nested && (isdigit((unsigned char)*at) || *at == 'L'));
    }
    return !is_a_librarys(symbol) && (!own_names || table_get(&own_names, hash_bytes(0, name, strnlen(name, length))));
}

static Blob device_name(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Blob names[MAX_DEVICES];
    char name[256] = "";
    int device = 0;
    if (cuCtxGetDevice(&device) || device < 0 || device >= MAX_DEVICES) return (Blob){0};
    pthread_mutex_lock(&lock);
    if (!names[device].text[0] && !cuDeviceGetName(name, sizeof name - 1, device)) names[device] = spool_text(name);
    pthread_mutex_unlock(&lock);
    return names[device];
}

// Eight bytes are a buffer if they are an address in an allocation.
static Argument resolved(const void *value, size_t size) {
    uint64_t address = 0, base;
    size_t whole;
    if (size == sizeof address) memcpy(&address, value, size);
    if (address >> 32 == 0 || address >> 57 || cuMemGetAddressRange_v2(&base, &whole, address)) return (Argument){.kind = VALUE, .size = size, .value = value};
    return (Argument){.kind = BUFFER, .size = whole - (address - base), .value = value, .allocation = base, .offset = address - base};
}

// Adds the pointers inside structs that are passed by value, and gives the new count.
static int with_inner_pointers(Argument *arguments, int count) {
    for (int at = 0, passed = count; at < passed; at++) {
        for (size_t place = 0; arguments[at].kind == VALUE && place + 8 <= arguments[at].size && count < MAX_ARGUMENTS; place += 8) {
            Argument inner = resolved((const char *)arguments[at].value + place, 8);
            inner.holder = at + 1, inner.place = place;
            if (inner.kind == BUFFER) arguments[count++] = inner;
        }
    }
    return count;
}

// Gives their number, or -1. The runtime launches by a library's kernel handle, and others by a function's.
static int read_arguments(const ExtendedLaunch *call, Argument *arguments) {
    if (!cuFuncGetParamInfo || !cuKernelGetParamInfo) return -1;
    const char *packed = NULL;
    for (void **pair = call->extra; pair && *pair; pair += 2)
        if (*pair == PACKED_ARGUMENTS) packed = pair[1];
    size_t offset, size;
    Status (*describe)(Handle, size_t, size_t *, size_t *) = cuFuncGetParamInfo;
    if (describe(call->function, 0, &offset, &size)) describe = cuKernelGetParamInfo;
    int count = 0;
    for (; !describe(call->function, count, &offset, &size); count++) {
        if (count == MAX_ARGUMENTS || !(call->arguments || packed)) return -1;
        arguments[count] = resolved(call->arguments ? call->arguments[count] : packed + offset, size);
    }
    return with_inner_pointers(arguments, count);
}

static bool read_buffer(const Argument *argument, void *into, size_t bytes, void *context) {
    Handle stream = ((const Moment *)context)->stream;
    return !cuMemcpyDtoHAsync_v2(into, argument->allocation + argument->offset, bytes, stream) && !cuStreamSynchronize(stream);
}

// Those of the kernel's module.
static int list_variables(Variable *variables, void *context) {
    Handle function = ((const Moment *)context)->function, module;
    if (!variable_name(0) || !cuKernelGetFunction) return 0;
    if (cuFuncGetModule(&module, function) && (cuKernelGetFunction(&function, function) || cuFuncGetModule(&module, function))) return 0;
    int count = 0;
    const char *name;
    for (unsigned number = 0; count < MAX_VARIABLES && (name = variable_name(number)); number++) {
        uint64_t address;
        size_t size;
        if (!cuModuleGetGlobal_v2(&address, &size, module, name)) variables[count++] = (Variable){name, {.kind = BUFFER, .size = size, .allocation = address}};
    }
    return count;
}

static Launch launch_of(const char *name, const unsigned *grid, const unsigned *block, size_t shared) {
    Launch launch = {.api = "cuda", .name = name, .rank = 3, .shared = shared, .count = -1};
    for (int dim = 0; dim < 3; dim++) launch.size[dim] = (size_t)grid[dim] * (launch.block[dim] = block[dim]);
    return launch;
}

// Gives the ticket, and 0 for a launch that only goes into a graph: each replay is counted as it is reported.
static Ticket record(const char *name, ExtendedLaunch call, bool per_thread) {
    Argument arguments[MAX_ARGUMENTS];
    Launch launch = launch_of(name, call.config->grid, call.config->block, call.config->shared);
    Handle stream = !call.config->stream && per_thread ? PER_THREAD_STREAM : call.config->stream;
    int mode = CAPTURE_RELAXED, in_graph = 0;
    cuThreadExchangeStreamCaptureMode(&mode);  // or our calls could spoil a graph that is being built
    if (cuStreamIsCapturing(stream, &in_graph)) in_graph = 1;
    launch.device = device_name();
    if (is_the_users(name)) launch.count = read_arguments(&call, arguments);
    launch.arguments = arguments;
    launch.read = in_graph || launch.count < 0 ? NULL : read_buffer;
    launch.list_variables = list_variables;
    launch.context = &(Moment){call.function, stream};
    Ticket ticket = record_launch(&launch);
    cuThreadExchangeStreamCaptureMode(&mode);
    return in_graph ? 0 : ticket;
}

static ExtendedLaunch as_extended(uint32_t id, const void *parameters) {
    if (id == EXTENDED || id == EXTENDED_PER_THREAD) return *(const ExtendedLaunch *)parameters;
    const PlainLaunch *plain = parameters;
    return (ExtendedLaunch){&plain->config, plain->function, plain->arguments, id == LAUNCH || id == LAUNCH_PER_THREAD ? plain->extra : NULL};
}

static void on_launch(uint32_t id, const Call *call) {
    static __thread Ticket ticket;
    if (call->site != ON_ENTER) {
        if (!*call->result) record_started(ticket);
        if (is_sample(ticket)) __atomic_store_n(&has_new_sample, true, __ATOMIC_RELAXED);
        ticket = 0;
        return;
    }
    ExtendedLaunch launch = as_extended(id, call->parameters);
    if (!call->symbol || !launch.config || !launch.function) return;
    uint32_t correlation = call->correlation;
    uint64_t name = hash_name(call->symbol);
    is_recording = true;
    ticket = record(call->symbol, launch, id == LAUNCH_PER_THREAD || id == COOPERATIVE_PER_THREAD || id == EXTENDED_PER_THREAD);
    is_recording = false;
    in_flight[correlation % IN_FLIGHT].name = name;
    in_flight[correlation % IN_FLIGHT].ticket = ticket;
    __atomic_store_n(&in_flight[correlation % IN_FLIGHT].correlation, correlation, __ATOMIC_RELEASE);
}

static void on_kernel(const KernelActivity *ran) {
    unsigned at = ran->correlation % IN_FLIGHT;
    bool is_known = __atomic_load_n(&in_flight[at].correlation, __ATOMIC_ACQUIRE) == ran->correlation &&
                    in_flight[at].name == hash_name(ran->name);
    Launch launch = launch_of(ran->name, (const unsigned *)ran->grid, (const unsigned *)ran->block, ran->shared);
    record_time(is_known ? in_flight[at].ticket : record_replay(&launch), ran->end - ran->start);
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = calloc(ACTIVITY_BYTES, 1);
    *size = *buffer ? ACTIVITY_BYTES : 0;
    *most_records = 0;
}

static void take_buffer(Handle context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled) {
    (void)context, (void)stream, (void)size;
    for (const KernelActivity *each = NULL; filled && !cuptiActivityGetNextRecord(buffer, filled, &each);)
        if (each->kind == CONCURRENT_KERNEL && each->name && each->start && each->end >= each->start) on_kernel(each);
    free(buffer);
}

static void flush(void) {
    if (spool_is_open()) cuptiActivityFlushAll(FLUSH_FORCED);
}

// CUPTI keeps times until it is asked for them, and a crash would lose those.
static void after_waiting(void) {
    static time_t flushed;
    static uint64_t waits;
    time_t now = time(NULL);
    bool is_due = __atomic_exchange_n(&flushed, now, __ATOMIC_RELAXED) != now;
    is_due |= __atomic_exchange_n(&has_new_sample, false, __ATOMIC_RELAXED);
    is_due |= __atomic_add_fetch(&waits, 1, __ATOMIC_RELAXED) <= EAGER_WAITS;
    if (is_due && spool_is_open()) cuptiActivityFlushAll(0);
}

static const uint32_t launches[] = {LAUNCH, LAUNCH_PER_THREAD, COOPERATIVE, COOPERATIVE_PER_THREAD, EXTENDED, EXTENDED_PER_THREAD, 0};
static const uint32_t waits[] = {AWAIT_CONTEXT, AWAIT_CONTEXT_2, AWAIT_EVENT, AWAIT_STREAM, AWAIT_STREAM_PER_THREAD, FETCH, FETCH_PER_THREAD, 0};

static void on_call(void *unused, int domain, uint32_t id, const void *data) {
    (void)unused;
    if (domain == RESOURCE_DOMAIN && id == MODULE_LOADED) note_variables(((const Resource *)data)->module);
    if (domain != DRIVER_DOMAIN || is_recording) return;
    const uint32_t *launch = launches;
    while (*launch && *launch != id) launch++;
    if (*launch) on_launch(id, data);
    else if (((const Call *)data)->site != ON_ENTER) after_waiting();
}

static const char *in_words(Status status) {
    const char *words = "an unknown error";
    cuptiGetResultString(status, &words);
    return words;
}

// Gives NULL, or why this library will not do.
static const char *subscribe(void *library) {
    Handle subscriber;
    if (!library) return "libcupti was not found";
#define NEED(name, parameters) if (!(*(void **)&name = dlsym(library, #name))) return "libcupti lacks " #name;
    CUPTI(NEED)
    Status status = cuptiSubscribe(&subscriber, on_call, NULL);
    if (status) return in_words(status);
    for (const uint32_t *id = launches; *id; id++) cuptiEnableCallback(1, subscriber, DRIVER_DOMAIN, *id);
    for (const uint32_t *id = waits; *id; id++) cuptiEnableCallback(1, subscriber, DRIVER_DOMAIN, *id);
    cuptiEnableCallback(1, subscriber, RESOURCE_DOMAIN, MODULE_LOADED);
    if ((status = cuptiActivityRegisterCallbacks(give_buffer, take_buffer)) || (status = cuptiActivityEnable(CONCURRENT_KERNEL)))
        spool_problem("CUDA launches were not timed: %s", in_words(status));
    atexit(flush);
    return NULL;
}

// A process can use only one CUPTI, so one that the program has loaded, as PyTorch does, comes first.
static const char *start_cupti(void) {
    static const char *const loaded[] = {"libcupti.so.14", "libcupti.so.13", "libcupti.so.12"};
    void *library = NULL;
    for (size_t at = 0; at < sizeof loaded / sizeof *loaded; at++)
        if ((library = dlopen(loaded[at], RTLD_LAZY | RTLD_NOLOAD))) return subscribe(library);
    const char *listed = getenv("MODELBLASTER_SPOOL_CUPTI"), *trouble = subscribe(NULL);
    char *paths = strdup(listed ? listed : ""), *rest = paths;
    for (char *path; trouble && (path = strsep(&rest, "\n"));)
        if (*path && (library = dlopen(path, RTLD_LAZY))) trouble = subscribe(library);
    free(paths);
    return trouble;
}

static const char *start(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver) return "libcuda.so.1 is not loaded";
#define FIND(name, parameters) *(void **)&name = dlsym(driver, #name);
    DRIVER(FIND)
    if (!cuThreadExchangeStreamCaptureMode) return "the driver is too old";
    if (!cuFuncGetParamInfo) spool_problem("CUDA arguments were not recorded: that takes a driver for CUDA 12.4 or later");
    return start_cupti();
}

EXPORT int InitializeInjection(void) {
    static bool has_started;
    if (__atomic_exchange_n(&has_started, true, __ATOMIC_SEQ_CST) || !spool_is_open()) return 1;
    read_own_names();
    const char *trouble = start();
    if (trouble) spool_problem("CUDA launches were not recorded: %s; see `modelblaster doctor`", trouble);
    return 1;
}
