/* Which rails of two processes make paths, and in what order. Both ends get the same answer. */
#pragma once

#include "providers/tandem/host.h"

/* Fills in the rails of @paths, best first, and returns how many there are. */
int pair_rails(const struct host *host, const struct card *remote, bool leader,
	       struct path paths[MAX_PATHS]);
