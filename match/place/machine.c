#include "match/place/machine.h"

enum {
    MAX_USER_BYTES = 256
};

/* A later version may append fields. */
void machine_encode(struct buf *out, const struct machine *machine)
{
    write_u64(out, machine->capacity.cpus);
    write_u64(out, machine->capacity.memory_mib);
    write_bool(out, machine->only_user != NULL);
    write_text(out, machine->only_user);
    attrs_encode(out, machine->attrs);
}

struct machine *machine_decode(struct slice bytes, uint64_t serial)
{
    struct reader in = {.rest = bytes};
    struct machine *machine = alloc_one(struct machine);
    machine->serial = serial;
    machine->capacity.cpus = read_u32(&in);
    machine->capacity.memory_mib = read_u32(&in);
    bool has_only_user = read_bool(&in);
    char *user = read_text(&in, MAX_USER_BYTES);
    if (has_only_user)
        machine->only_user = user;
    else
        free(user);
    machine->attrs = attrs_decode(&in);
    if (in.failed) {
        machine_destroy(machine);
        return NULL;
    }
    return machine;
}

void machine_destroy(struct machine *machine)
{
    if (!machine)
        return;
    attrs_destroy(machine->attrs);
    free(machine->only_user);
    free(machine);
}

static uint32_t room_for(uint32_t capacity, uint32_t used, uint32_t demand)
{
    if (demand == 0)
        return UINT32_MAX;
    return used < capacity ? (capacity - used) / demand : 0;
}

uint32_t resources_room(struct resources capacity, struct resources used, struct resources demand)
{
    uint32_t by_cpus = room_for(capacity.cpus, used.cpus, demand.cpus);
    uint32_t by_memory = room_for(capacity.memory_mib, used.memory_mib, demand.memory_mib);
    return MIN(by_cpus, by_memory);
}
