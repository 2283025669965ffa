/* Which tokens have been ended. Tokens are not stored, only their revocations, as settings on the
 * user. Ending all of a user's tokens starts a new generation, so no clocks are compared. */
#pragma once

#include "node/core/core.h"

enum {
    MAX_REVOKED_TOKENS = 4096 /* one by one, for each user */
};

/* What a token that is made now must carry. */
uint32_t core_token_generation(const struct core *core, const char *user);
bool core_token_is_revoked(const struct core *core, const char *user, uint32_t generation,
                           uint64_t serial);

/* Requests, as in core.h. */
bool core_revoke_token(struct core *core, struct instant time, const char *user, uint64_t serial,
                       uint64_t ticket, struct error *error);
bool core_revoke_all_tokens(struct core *core, struct instant time, const char *user,
                            uint64_t ticket, struct error *error);
