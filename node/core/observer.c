#include "node/core/observer.h"

#include "node/core/state.h"

void core_observe(struct core *core, struct core_observer observer)
{
    core->observer = observer;
}
