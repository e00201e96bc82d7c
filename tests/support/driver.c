/* A stand-in for libcuda.so.1: primary contexts, faults that stick, and memory that processes share.

   Its GPUs are those that ATTACHED names, or else CUDA_VISIBLE_DEVICES, or else the container's runtime.
   Each process notes what it holds in a file in the folder CARD. With OLD defined, it knows no contexts. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { SUCCESS = 0, NO_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_CONTEXT = 201, ASSERT = 710 };
enum { NAME_LENGTH = 41, MIB = 1 << 20, CARD_MIB = 40960 };
static int is_started, is_active[8], fault, once, has_printed, retained;
static long own_mib;
static __thread void *current;

static const char *names(void) {
    return getenv("ATTACHED") ?: getenv("CUDA_VISIBLE_DEVICES") ?: getenv("NVIDIA_VISIBLE_DEVICES")
        ?: "GPU-00000000-0000-0000-0000-000000000000";
}
static int started(void) { return is_started ? SUCCESS : NOT_INITIALIZED; }

int cuInit(int flags) {
    if (getenv("COMPLAINT")) return fputs(getenv("COMPLAINT"), stderr), NO_DEVICE;
    is_started = 1;
    return SUCCESS;
}
int cuDeviceGetCount(int *count) { *count = (strlen(names()) + 1) / NAME_LENGTH; return started(); }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return started(); }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 2ul << 30; return started(); }
int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    const char *digits = names() + device * NAME_LENGTH + 4;
    for (int i = 0; i < 16; i++, digits += 2) sscanf(digits += *digits == '-', "%2hhx", uuid + i);
    return started();
}

#ifndef OLD
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { *active = is_active[device]; return started(); }
int cuDevicePrimaryCtxRetain(void **context, int device) {
    is_active[device] = is_started;
    *context = is_active + device;
    retained++;
    return started();
}
int cuDevicePrimaryCtxRelease_v2(int device) { retained--; return started(); }
int cuCtxGetCurrent(void **context) { *context = current; return started(); }
int cuCtxSetCurrent(void *context) { current = context; return started(); }
int cuGetErrorName(int error, const char **text) { *text = "CUDA_ERROR_ASSERT"; return SUCCESS; }
int cuGetErrorString(int error, const char **text) { *text = "device-side assert triggered"; return SUCCESS; }

int cuCtxSynchronize(void) {
    int passing = once;
    once = 0;
    if (!is_started || !current) return started() ?: INVALID_CONTEXT;
    if (fault && !has_printed++) printf("kernel.cu:7: Assertion `index < size` failed.\n");
    return fault ?: passing;
}

/* Returns the MiB that the living processes hold on this card, after it has taken more if there is room. */
static long take(long mib) {
    char path[4096];
    long held = 0, theirs, pid;
    DIR *folder = opendir(getenv("CARD") ?: "");
    if (!folder) return own_mib + mib <= CARD_MIB ? own_mib += mib : own_mib;
    flock(dirfd(folder), LOCK_EX);
    for (struct dirent *entry; (entry = readdir(folder));) {
        int is_this_card = !strncmp(entry->d_name, names(), NAME_LENGTH - 1);
        if (is_this_card && sscanf(entry->d_name + NAME_LENGTH, "%ld.%ld", &pid, &theirs) == 2 && !kill(pid, 0))
            held += theirs;
    }
    if (mib && held + mib <= CARD_MIB) {
        snprintf(path, sizeof path, "%s/%.40s.%d.%ld.%ld", getenv("CARD"), names(), getpid(), mib, own_mib);
        fclose(fopen(path, "w"));
        own_mib += mib;
        held += mib;
    }
    closedir(folder);
    return held;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    *total = (size_t)CARD_MIB * MIB;
    *free = *total - take(0) * MIB;
    return current ? fault : INVALID_CONTEXT;
}

/* What tests call in place of kernels. Like a launch, this reports only the faults of earlier ones. */
int stand_in_launch(int is_faulty) {
    int earlier = fault;
    is_started = is_active[0] = 1;
    current = is_active;
    if (is_faulty) fault = ASSERT;
    return earlier;
}
int stand_in_allocate(int mib) {
    long before = own_mib;
    stand_in_launch(0);
    take(mib);
    return own_mib > before ? SUCCESS : NO_MEMORY;
}
void stand_in_fail_once(int error) { once = error; }
int stand_in_is_started(void) { return is_started; }
int stand_in_retained(void) { return retained; }
#endif
