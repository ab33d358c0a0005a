/*
 * Finding the station that listens on a service. Any door of its host can pass the question on to
 * it, so a search knocks along the port range until one opens. It does so at every address where
 * that host may be, and goes round again while none answers. Under the engine's lock.
 */
#pragma once

#include "providers/tandem/cm/leads.h"

struct search {
	/* Set by the owner: */
	struct station *station;
	const struct interface *source;
	struct acquaintances *acquaintances;
	struct service wanted;
	uint64_t deadline;
	/* From the loop: 0 and a card; ECONNREFUSED if nobody listens; or ETIMEDOUT. */
	void (*done)(struct search *search, int error, const struct card *card);

	struct list sweeps;
	struct timer timer;
	uint64_t began, round_began, pause;
	bool refused;  /* in this round, the host said so, or had no door */
	bool doubtful; /* in this round, a door opened and gave no answer */
};

void search_start(struct search *search);
/* It may be zeroed, or over. */
void search_cancel(struct search *search);
