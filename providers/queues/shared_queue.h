/*
 * A shared receive queue. Its receives never go to a NIC, which could not give them back after a
 * fault. An endpoint moves one to its own queue when a message begins, and keeps it until that
 * ends.
 */
#pragma once

#include "common/list.h"
#include "providers/queues/receive_queue.h"

struct domain;

/* Under the engine's lock, except for posting to @receives. */
struct shared_queue {
	struct receive_queue receives;
	struct domain *domain;
	uint32_t limit; /* 0 if it is not armed */
	void (*limit_reached)(struct shared_queue *queue);
	struct list starved; /* endpoints that have parked messages */
	_Atomic bool has_starved;
};
