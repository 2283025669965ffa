/* NVIDIA's management library, loaded at run time so that neither the build nor a machine without
 * GPUs needs it. */
#pragma once

#include "match/place/resources.h"

enum {
    NVML_TEXT_BYTES = 96 /* the largest buffer that NVML asks for any of these texts */
};

/* Zero and empty stand for what the library would not tell. */
struct gpu {
    uint32_t index; /* as nvidia-smi counts */
    uint32_t memory_mib;
    int capability_major;
    int capability_minor;
    char uuid[NVML_TEXT_BYTES];
    char model[NVML_TEXT_BYTES];
    bool is_split; /* by MIG: CUDA then gives a task only a slice of it, or nothing */
};

/* It has no pointers, since it travels through a pipe. */
struct nvml_answer {
    char failure[256]; /* empty if the library answered */
    char driver[NVML_TEXT_BYTES];
    int cuda_major;
    int cuda_minor;
    uint32_t unusable_count; /* lost, or closed to this process */
    uint32_t count;
    struct gpu gpus[MAX_GPUS];
};

/* False if there is surely no library. It runs none of the library's code. */
bool nvml_may_be_installed(void);
/* It may hang or crash, so it is for a child process. */
void nvml_query(struct nvml_answer *answer);
