/*
 * A call to a process at all the addresses where it may be, through every interface that could
 * reach them. It is how peers first meet, and how a dead peer is told from a stopped or a lost one.
 */
#pragma once

#include "failover/failover.h"
#include "providers/rails/greeting.h"

#define MAX_TARGETS (2 * MAX_RAILS)

struct call_targets {
	struct call_target {
		struct in6_addr address;
		bool certain; /* else a guess, and whoever is there counts only as a last resort */
	} targets[MAX_TARGETS];
	unsigned int count;
};

void call_targets_add(struct call_targets *targets, struct in6_addr address, bool certain);

/* Zeroed, it is idle. */
struct call {
	struct loop *loop;
	struct list attempts;
	struct timer timer;
	struct attempt *guess; /* has been answered, and waits for those that are certain */
	bool refused;
	bool turned_away; /* by a listener at a certain address, which a flood can bring about */
	/* @card comes with CALL_ANSWERED. */
	void (*result)(struct call *call, enum call_result result, const struct card *card);
};

/* The results come from @loop, never from here. */
void call_start(struct call *call, struct loop *loop, const struct links *links,
		const struct interface *const *interfaces, unsigned int count,
		const struct call_targets *targets, const struct greeting *greeting,
		void (*result)(struct call *, enum call_result, const struct card *));
void call_cancel(struct call *call);

static inline bool call_is_under_way(const struct call *call)
{
	return call->loop && !list_empty(&call->attempts);
}
