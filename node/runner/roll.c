#include "node/runner/roll.h"

#include "node/runner/launch.h"

void roll_free(struct roll *roll)
{
    map_free_values(&roll->entries);
    vec_free(&roll->reports);
    roll->running = 0;
}

struct roll_entry *roll_find(const struct roll *roll, const struct attempt_id *id)
{
    return map_get(&roll->entries, attempt_id_key(id));
}

struct roll_entry *roll_add(struct roll *roll, const struct assignment *assignment)
{
    struct roll_entry *entry = alloc_one(struct roll_entry);
    entry->assignment = *assignment;
    map_put(&roll->entries, attempt_id_key(&assignment->id), entry);
    roll->running++;
    return entry;
}

bool roll_remove(struct roll *roll, const struct attempt_id *id)
{
    struct roll_entry *entry = map_remove(&roll->entries, attempt_id_key(id));
    if (!entry)
        return false;
    roll->running -= !entry->ended;
    free(entry);
    return true;
}

void roll_end(struct roll *roll, const struct attempt_id *id, const struct attempt_end *end)
{
    struct roll_entry *entry = roll_find(roll, id);
    if (!entry || entry->ended)
        return;
    entry->ended = true;
    roll->running--;
    vec_push(&roll->reports, (struct roll_report){*id, *end});
}

void roll_settle_unlisted(struct roll *roll, bool journal_damaged)
{
    struct attempt_end end;
    launch_describe_failure(&end, journal_damaged ? ENDING_VANISHED : ENDING_UNSTARTED, -1,
                            journal_damaged ? "the runner died, and its journal is damaged"
                                            : "the runner died before it could start the task");
    map_each (item, &roll->entries) {
        const struct roll_entry *entry = item->value;
        if (entry->sent && !entry->listed)
            roll_end(roll, &entry->assignment.id, &end);
    }
}

void roll_hand_back_unsent(struct roll *roll, const char *why)
{
    struct attempt_end end;
    launch_describe_hindrance(&end, HINDRANCE_PASSING, why);
    map_each (item, &roll->entries) {
        const struct roll_entry *entry = item->value;
        if (!entry->sent)
            roll_end(roll, &entry->assignment.id, &end);
    }
}

void roll_abandon_running(struct roll *roll)
{
    struct attempt_end end;
    launch_describe_failure(&end, ENDING_VANISHED, -1, "its runner process was killed");
    map_each (item, &roll->entries) {
        const struct roll_entry *entry = item->value;
        roll_end(roll, &entry->assignment.id, &end);
    }
}
