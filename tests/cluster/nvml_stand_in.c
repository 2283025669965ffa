/* Stands in for libnvidia-ml.so.1, with four GPUs of which number 2 has fallen off the bus. The
 * file that $NVML_STAND_IN names says how it starts: it hangs while that is locked, and then fails
 * or crashes if the file says so. If it says "mig", number 0 is split, and number 1 will be after
 * a reset. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum result {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    GPU_IS_LOST = 15,
};

struct device {
    const char *name;
    const char *uuid;
    unsigned long long memory_mib;
    int major;
    int minor;
};

struct memory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
};

static const struct device devices[] = {
    {"NVIDIA A100-SXM4-40GB", "GPU-aaaaaaaa-0000-0000-0000-000000000000", 40960, 8, 0},
    {"NVIDIA A100-SXM4-40GB", "GPU-bbbbbbbb-0000-0000-0000-000000000000", 40960, 8, 0},
    {0},
    {"Tesla T4", "GPU-dddddddd-0000-0000-0000-000000000000", 15360, 7, 5},
};
static int is_initialized;
static int has_mig;

enum result nvmlInit_v2(void)
{
    char mode[16] = "";
    const char *path = getenv("NVML_STAND_IN");
    int fd = path ? open(path, O_RDONLY) : -1;
    if (fd < 0 || flock(fd, LOCK_SH) != 0 || read(fd, mode, sizeof(mode) - 1) < 0)
        abort();
    close(fd);
    puts("a library may print");
    fflush(stdout);
    if (strcmp(mode, "crash") == 0)
        raise(SIGKILL);
    has_mig = strcmp(mode, "mig") == 0;
    is_initialized = strcmp(mode, "fail") != 0;
    return is_initialized ? SUCCESS : DRIVER_NOT_LOADED;
}

enum result nvmlShutdown(void)
{
    is_initialized = 0;
    return SUCCESS;
}

const char *nvmlErrorString(enum result result)
{
    return result == DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

static enum result give_text(const char *text, char *out, unsigned size)
{
    if (!is_initialized)
        return UNINITIALIZED;
    return (unsigned)snprintf(out, size, "%s", text) < size ? SUCCESS : INSUFFICIENT_SIZE;
}

enum result nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    return give_text("535.129.03", version, size);
}

enum result nvmlSystemGetCudaDriverVersion(int *version)
{
    *version = 12020;
    return SUCCESS;
}

enum result nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = sizeof(devices) / sizeof(devices[0]);
    return is_initialized ? SUCCESS : UNINITIALIZED;
}

enum result nvmlDeviceGetHandleByIndex_v2(unsigned index, const struct device **device)
{
    if (index >= sizeof(devices) / sizeof(devices[0]))
        return INVALID_ARGUMENT;
    *device = &devices[index];
    return devices[index].name ? SUCCESS : GPU_IS_LOST;
}

enum result nvmlDeviceGetName(const struct device *device, char *name, unsigned size)
{
    return give_text(device->name, name, size);
}

enum result nvmlDeviceGetUUID(const struct device *device, char *uuid, unsigned size)
{
    return give_text(device->uuid, uuid, size);
}

enum result nvmlDeviceGetMemoryInfo(const struct device *device, struct memory *memory)
{
    *memory = (struct memory){device->memory_mib << 20, (device->memory_mib - 1) << 20, 1 << 20};
    return SUCCESS;
}

enum result nvmlDeviceGetCudaComputeCapability(const struct device *device, int *major, int *minor)
{
    *major = device->major;
    *minor = device->minor;
    return SUCCESS;
}

enum result nvmlDeviceGetMigMode(const struct device *device, unsigned *current, unsigned *pending)
{
    if (device->major < 8)
        return NOT_SUPPORTED;
    *current = has_mig && device == &devices[0];
    *pending = has_mig;
    return SUCCESS;
}
