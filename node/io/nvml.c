/* The types and signatures follow nvml.h of API version 13. Each function returns an enum, in which
 * 0 is success. Only those that find the devices are required, since old drivers lack others. */
#include "node/io/nvml.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char library_name[] = "libnvidia-ml.so.1";

enum {
    MIG_ENABLED = 1 /* NVML_DEVICE_MIG_ENABLE */
};

struct nvml_memory {
    unsigned long long total_bytes;
    unsigned long long free_bytes;
    unsigned long long used_bytes;
};

typedef int device_text_fn(void *device, char *text, unsigned size);

struct nvml {
    int (*init)(void);
    int (*count)(unsigned *count);
    int (*device)(unsigned index, void **device);
    const char *(*error_text)(int result);
    int (*driver_version)(char *version, unsigned size);
    int (*cuda_version)(int *version);
    device_text_fn *name;
    device_text_fn *uuid;
    int (*memory)(void *device, struct nvml_memory *memory);
    int (*capability)(void *device, int *major, int *minor);
    int (*mig_mode)(void *device, unsigned *current, unsigned *pending);
    int (*shutdown)(void);
};

bool nvml_may_be_installed(void)
{
    /* This searches for the file, and complains only if there is none. */
    if (dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD))
        return true;
    const char *complaint = dlerror();
    return !complaint || !strstr(complaint, strerror(ENOENT));
}

static struct nvml find_functions(void *library)
{
    return (struct nvml){
        .init = dlsym(library, "nvmlInit_v2"),
        .count = dlsym(library, "nvmlDeviceGetCount_v2"),
        .device = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
        .error_text = dlsym(library, "nvmlErrorString"),
        .driver_version = dlsym(library, "nvmlSystemGetDriverVersion"),
        .cuda_version = dlsym(library, "nvmlSystemGetCudaDriverVersion"),
        .name = dlsym(library, "nvmlDeviceGetName"),
        .uuid = dlsym(library, "nvmlDeviceGetUUID"),
        .memory = dlsym(library, "nvmlDeviceGetMemoryInfo"),
        .capability = dlsym(library, "nvmlDeviceGetCudaComputeCapability"),
        .mig_mode = dlsym(library, "nvmlDeviceGetMigMode"),
        .shutdown = dlsym(library, "nvmlShutdown"),
    };
}

static void read_device_text(device_text_fn *get, void *device, char text[NVML_TEXT_BYTES])
{
    bool ok = get && get(device, text, NVML_TEXT_BYTES) == 0;
    text[ok ? NVML_TEXT_BYTES - 1 : 0] = '\0';
}

static void add_device(const struct nvml *nvml, unsigned index, struct nvml_answer *answer)
{
    void *device;
    if (nvml->device(index, &device) != 0) {
        answer->unusable_count++;
        return;
    }
    struct gpu *gpu = &answer->gpus[answer->count++];
    gpu->index = index;
    read_device_text(nvml->name, device, gpu->model);
    read_device_text(nvml->uuid, device, gpu->uuid);
    struct nvml_memory memory;
    if (nvml->memory && nvml->memory(device, &memory) == 0)
        gpu->memory_mib = (uint32_t)(memory.total_bytes >> 20);
    if (nvml->capability &&
        nvml->capability(device, &gpu->capability_major, &gpu->capability_minor) != 0)
        gpu->capability_major = 0;
    /* A card without MIG refuses the call. The pending mode counts only after a reset. */
    unsigned mode;
    unsigned pending_mode;
    gpu->is_split =
        nvml->mig_mode && nvml->mig_mode(device, &mode, &pending_mode) == 0 && mode == MIG_ENABLED;
}

static void add_versions(const struct nvml *nvml, struct nvml_answer *answer)
{
    bool ok = nvml->driver_version && nvml->driver_version(answer->driver, NVML_TEXT_BYTES) == 0;
    answer->driver[ok ? NVML_TEXT_BYTES - 1 : 0] = '\0';
    int version; /* 12020 is 12.2 */
    if (nvml->cuda_version && nvml->cuda_version(&version) == 0) {
        answer->cuda_major = version / 1000;
        answer->cuda_minor = version % 1000 / 10;
    }
}

void nvml_query(struct nvml_answer *answer)
{
    memset(answer, 0, sizeof(*answer));
    void *library = dlopen(library_name, RTLD_LAZY);
    if (!library) {
        snprintf(answer->failure, sizeof(answer->failure), "%s", dlerror());
        return;
    }
    struct nvml nvml = find_functions(library);
    if (!nvml.init || !nvml.count || !nvml.device) {
        snprintf(answer->failure, sizeof(answer->failure), "%s is too old", library_name);
        return;
    }
    unsigned count = 0;
    int result = nvml.init();
    if (result == 0)
        result = nvml.count(&count);
    if (result != 0) {
        snprintf(answer->failure, sizeof(answer->failure), "%s (error %d)",
                 nvml.error_text ? nvml.error_text(result) : "it failed", result);
        return;
    }
    add_versions(&nvml, answer);
    for (unsigned index = 0; index < MIN(count, MAX_GPUS); index++)
        add_device(&nvml, index, answer);
    if (nvml.shutdown)
        nvml.shutdown();
}
