/* Which trials two hosts run, and the table of their outcomes. */
#pragma once

#include "tools/selftest/meeting.h"
#include "tools/selftest/rails.h"

/* The first reason of each kind. With neither, the hosts have passed. */
struct verdict {
	struct failure failed, incomplete;
};

/* @duration is for each pair of rails; 0 leaves it to the peer, or else to the default. */
void survey_run(const struct meeting *meeting, const struct rail_list *rails, uint64_t duration,
		uint64_t grace, struct verdict *verdict);
