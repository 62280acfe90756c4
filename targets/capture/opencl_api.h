// The part of OpenCL that the recorder uses, so that building it takes no SDK.
#pragma once
#include "recorder.h"

typedef void *Handle;
typedef int32_t Status;
typedef void Callback(Handle, Status, void *);

enum {
    INVALID_VALUE = -30, INVALID_OPERATION = -59,
    QUEUE_PROFILING_ENABLE = 1 << 1, QUEUE_ON_DEVICE = 1 << 2, MEM_READ_WRITE = 1, COMPLETE = 0,
    DEVICE_NAME = 0x102B, QUEUE_CONTEXT = 0x1090, QUEUE_DEVICE = 0x1091, QUEUE_PROPERTIES = 0x1093,
    MEM_SIZE = 0x1102, MEM_ASSOCIATED_MEMOBJECT = 0x1107, MEM_OFFSET = 0x1108,
    PROGRAM_DEVICES = 0x1163, PROGRAM_SOURCE = 0x1164, PROGRAM_BUILD_OPTIONS = 0x1182,
    KERNEL_FUNCTION_NAME = 0x1190, KERNEL_NUM_ARGS = 0x1191, KERNEL_PROGRAM = 0x1194,
    PROFILING_COMMAND_START = 0x1282, PROFILING_COMMAND_END = 0x1283,
    LAYER_API_VERSION = 0x4240, LAYER_API_VERSION_100 = 100,
};

#define INFO (Handle, uint32_t, size_t, void *, size_t *)
#define WAITING uint32_t waits, const Handle *wait_list, Handle *event

// X(place in the loader's dispatch table, result, name, parameters)
#define CALLED(X) \
    X(3, Status, clGetDeviceInfo, INFO) \
    X(12, Status, clGetCommandQueueInfo, INFO) \
    X(18, Status, clReleaseMemObject, (Handle)) \
    X(20, Status, clGetMemObjectInfo, INFO) \
    X(32, Status, clGetProgramInfo, INFO) \
    X(33, Status, clGetProgramBuildInfo, (Handle, Handle, uint32_t, size_t, void *, size_t *)) \
    X(39, Status, clGetKernelInfo, INFO) \
    X(43, Status, clRetainEvent, (Handle)) \
    X(44, Status, clReleaseEvent, (Handle)) \
    X(45, Status, clGetEventProfilingInfo, INFO) \
    X(48, Status, clEnqueueReadBuffer, (Handle, Handle, uint32_t, size_t, size_t, void *, WAITING)) \
    X(50, Status, clEnqueueCopyBuffer, (Handle, Handle, Handle, size_t, size_t, size_t, WAITING)) \
    X(83, Status, clSetMemObjectDestructorCallback, (Handle, void (*)(Handle, void *), void *))

// The same, and then the arguments.
#define WATCHED(X) \
    X(9, Handle, clCreateCommandQueue, (Handle context, Handle device, uint64_t properties, Status *status), \
      (context, device, properties, status)) \
    X(14, Handle, clCreateBuffer, (Handle context, uint64_t flags, size_t size, void *host, Status *status), \
      (context, flags, size, host, status)) \
    X(34, Handle, clCreateKernel, (Handle program, const char *name, Status *status), (program, name, status)) \
    X(35, Status, clCreateKernelsInProgram, (Handle program, uint32_t room, Handle *made, uint32_t *count), \
      (program, room, made, count)) \
    X(38, Status, clSetKernelArg, (Handle kernel, uint32_t index, size_t size, const void *value), \
      (kernel, index, size, value)) \
    X(59, Status, clEnqueueNDRangeKernel, \
      (Handle queue, Handle kernel, uint32_t rank, const size_t *offset, const size_t *size, const size_t *block, WAITING), \
      (queue, kernel, rank, offset, size, block, waits, wait_list, event)) \
    X(60, Status, clEnqueueTask, (Handle queue, Handle kernel, WAITING), (queue, kernel, waits, wait_list, event)) \
    X(81, Status, clSetEventCallback, (Handle event, Status when, Callback *call, void *data), (event, when, call, data)) \
    X(82, Handle, clCreateSubBuffer, (Handle whole, uint64_t flags, uint32_t type, const void *region, Status *status), \
      (whole, flags, type, region, status)) \
    X(84, Handle, clCreateUserEvent, (Handle context, Status *status), (context, status)) \
    X(85, Status, clSetUserEventStatus, (Handle event, Status status), (event, status)) \
    X(99, Handle, clLinkProgram, \
      (Handle context, uint32_t devices, const Handle *device_list, const char *options, uint32_t count, \
       const Handle *parts, void (*notify)(Handle, void *), void *data, Status *status), \
      (context, devices, device_list, options, count, parts, notify, data, status)) \
    X(123, Handle, clCreateCommandQueueWithProperties, \
      (Handle context, Handle device, const uint64_t *properties, Status *status), (context, device, properties, status)) \
    X(134, Status, clSetKernelArgSVMPointer, (Handle kernel, uint32_t index, const void *value), (kernel, index, value)) \
    X(137, Handle, clCloneKernel, (Handle kernel, Status *status), (kernel, status)) \
    X(146, Handle, clCreateBufferWithProperties, \
      (Handle context, const uint64_t *properties, uint64_t flags, size_t size, void *host, Status *status), \
      (context, properties, flags, size, host, status))

#define AS_MEMBER(place, result, name, parameters, ...) result(*name) parameters;
typedef struct { CALLED(AS_MEMBER) WATCHED(AS_MEMBER) } Api;

extern Api real;  // the next layer's functions, or the loader's

#define AS_HOOK(place, result, name, parameters, ...) result on_##name parameters;
WATCHED(AS_HOOK)
