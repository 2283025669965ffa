#include "gossip/swim/member.h"

#include "gossip/base/text.h"

_Static_assert(sizeof(struct member) <= 32, "every simulated node keeps one for every other");

bool member_name_is_valid(struct slice name)
{
    if (name.size == 0 || name.size > MAX_NAME_BYTES || !text_is_utf8(name))
        return false;
    for (size_t i = 0; i < name.size; i++) {
        bool c1_control = name.data[i] == 0xc2 && name.data[i + 1] < 0xa0;
        if (name.data[i] < 0x20 || name.data[i] == 0x7f || c1_control)
            return false;
    }
    return true;
}

const char *member_state_name(enum member_state state)
{
    static const char *const names[] = {"alive", "suspect", "dead", "left"};
    return (size_t)state < COUNT_OF(names) ? names[state] : "unknown";
}

int64_t member_changed_at_ms(const struct member *member)
{
    return (int64_t)member->changed_at_ds * 100;
}
