#include "gossip/base/slots.h"

void slots_free(struct slots *slots)
{
    map_free_values(&slots->by_id);
    vec_free(&slots->ids);
}

uint32_t slots_find(const struct slots *slots, uint64_t id)
{
    const uint32_t *slot = map_get(&slots->by_id, key_of(id));
    return slot ? *slot : NO_SLOT;
}

uint32_t slots_intern(struct slots *slots, uint64_t id)
{
    uint32_t slot = slots_find(slots, id);
    if (slot == NO_SLOT) {
        slot = (uint32_t)slots->ids.count;
        vec_push(&slots->ids, id);
        map_put(&slots->by_id, key_of(id), alloc_copy(&slot, sizeof(slot)));
    }
    return slot;
}
