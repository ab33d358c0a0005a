/* Which station of a peer has the queue pair that a client has named. Under the engine's lock. */
#pragma once

#include "providers/tandem/remote.h"

/* Returns false if @step must go unanswered, since a denial might prove untrue. */
bool resolve_step(struct remote *sender, const struct message *step);
