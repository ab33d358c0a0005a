/*
 * A completion queue, whichever rails feed it. Completions are added under the engine's lock and
 * taken without it, so a poller never waits for a thread that is moving data.
 */
#pragma once

#include <infiniband/verbs.h>

#include "common/list.h"
#include "common/lock.h"
#include "common/table.h"

struct completion {
	struct ibv_wc wc;
	/* A send queue's slots are free once it has been polled: then @retire goes to @retired. */
	_Atomic uint64_t *retired;
	uint64_t retire;
};

enum arming {
	ARMED_NOT,
	ARMED_SOLICITED,
	ARMED_ALL,
};

enum completion_event {
	COMPLETION_ARRIVED, /* that it was armed for */
	COMPLETION_OVERRUN,
};

/* A source of completions that has to be polled: a NIC's own completion queue. */
struct feed {
	struct list node;
	bool polled; /* by the client, since its rail last looked */
	/* Puts up to @count completions straight into @wc, and returns how many. Later ones may be
	 * added to the queue. */
	int (*poll)(struct feed *feed, int count, struct ibv_wc *wc);
	/* Adds all that it has to the queue. */
	void (*drain)(struct feed *feed);
	/* The queue's arming has changed. */
	void (*arm)(struct feed *feed);
};

/*
 * Purged completions stay in the ring until a poll reaches them, or their room is needed: to take
 * them out at once would cost a pass over the ring for each queue pair. Positions count from the
 * completion that was the oldest at the first of these purges.
 */
struct purges {
	struct table ends; /* by queue pair number: its completions before this position are void */
	uintptr_t next;	   /* of the oldest completion in the ring */
	uintptr_t last_end; /* 0 if there are no purges */
};

struct completion_queue {
	struct rte_ring *ring;

	struct lock taking;   /* the ring has one consumer at a time; inside the engine's lock */
	struct purges purges; /* under that lock */
	/* Under the engine's lock: */
	struct list feeds;
	/* The only feed, while the queue is clear and not armed. Whoever changes that forgets it.
	 */
	struct feed *sole;
	enum arming arming;
	bool overrun;
	bool purged; /* since the last sweep */
	/* Completions are numbered from 0 as they enter the ring. An end is one past a number: */
	uint64_t added;
	uint64_t solicited_end; /* of the last that was solicited, or failed */
	uint64_t announced_end; /* of the oldest that was waiting at the last event */
	void (*notify)(struct completion_queue *queue, enum completion_event event);
};

bool completion_queue_create(struct completion_queue *queue, uint32_t size,
			     void (*notify)(struct completion_queue *, enum completion_event));
void completion_queue_destroy(struct completion_queue *queue);

/* Needs the engine's lock. Returns false if the queue has overrun. */
bool completion_queue_add(struct completion_queue *queue, const struct completion *completion,
			  bool solicited);
/* Needs the engine's lock. The arming only ever widens, until its event, which may be at once. */
void completion_queue_arm(struct completion_queue *queue, enum arming arming);
/* Needs the engine's lock. Raises the event that the queue is armed for. */
void completion_queue_wake(struct completion_queue *queue);

/* Needs the engine's lock. Whether all that was added has been polled, so a feed may pass it by. */
bool completion_queue_is_clear(const struct completion_queue *queue);
int completion_queue_take(struct completion_queue *queue, struct ibv_wc *wc, int count);
/* Needs the engine's lock. Drops the completions of a queue pair. */
void completion_queue_purge(struct completion_queue *queue, uint32_t qp_number);
