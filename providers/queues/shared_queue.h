/*
 * A shared receive queue. Its receives are lent to whoever matches the messages of its queue pairs:
 * a NIC's own shared queue, or software. One borrower gets them all. Between several they are
 * divided, which verbs allows, since it promises no order among them.
 *
 * A responder never hears of a message that its NIC turned away for want of a receive. So while the
 * queue is divided a timer evens the shares out, and a scarce receive goes round.
 *
 * Everything needs the engine's lock, except posting to @receives.
 */
#pragma once

#include "common/loop.h"
#include "providers/memory/region.h"
#include "providers/queues/receive_queue.h"

/* A receive that has left the ring, until it completes. */
struct shared_receive {
	struct list node;
	uint64_t serial; /* in the order of lending */
	uint32_t slot;
	struct receive receive;
};

struct borrower;

struct borrower_ops {
	/* The loans from @first on are new. Returns false if it can take no more, and calls in. */
	bool (*lent)(struct borrower *borrower, struct shared_receive *first);
	/* Takes note of all that have been used. */
	void (*collect)(struct borrower *borrower);
	/* Its @recalled has grown. */
	void (*recall)(struct borrower *borrower);
	/* It is to leave for good: at once if it rests, else as soon as it can. */
	void (*call_in)(struct borrower *borrower);
};

struct borrower {
	const struct borrower_ops *ops; /* NULL for software */
	struct list node;		/* while it is lent more */
	struct list loans;		/* the oldest first */
	uint32_t count;
	uint32_t recalled; /* how many it has yet to give back, which may be more than it has */
	bool joined;
	bool doubted; /* its NIC may have lost one */
};

struct shared_queue {
	struct receive_queue receives; /* one counts as used once it has completed */
	uint32_t max_segments;
	struct domain *domain;
	uint32_t limit; /* 0 if it is not armed */
	void (*limit_reached)(struct shared_queue *queue);
	_Atomic bool lending; /* so shared_queue_lend() must follow a post */
	/*
	 * UD and UC, which would drop a message while its receive is being fetched from a NIC; and
	 * queue pairs of another domain, against which rxe would check the receives.
	 */
	unsigned int software_users;
	void *attachments[MAX_HOST_RAILS]; /* each rail's own, by its index */
	unsigned int failed_audits;	   /* theirs, too */

	uint64_t taken; /* from the ring */
	uint8_t *slots;
	uint32_t slots_touched;
	struct list free_slots, repaid;
	uint64_t last_serial;

	struct list borrowers; /* among equals the first is served first */
	struct borrower *resting;
	unsigned int holders; /* those two, and any that is called in */
	uint64_t era;
	struct borrower software;
	uint64_t claimed_at;
	struct loop *loop;
	struct timer timer;
};

bool shared_queue_create(struct shared_queue *queue, struct loop *loop, uint32_t depth,
			 uint32_t segments);
/* It has no queue pair left. */
void shared_queue_destroy(struct shared_queue *queue);
void shared_queue_set_limit(struct shared_queue *queue, uint32_t limit);
/* No NIC gets receives while it has any such user. */
void shared_queue_count_software_user(struct shared_queue *queue, int change);

static inline struct shared_receive *shared_queue_loan(const struct shared_queue *queue,
						       uint32_t slot)
{
	size_t stride = offsetof(struct shared_receive, receive) + queue->receives.stride;

	return (struct shared_receive *)(queue->slots + slot * stride);
}

/* For a message that software matches; or NULL. It ends by one of the next two. */
struct shared_receive *shared_queue_claim(struct shared_queue *queue);
void shared_queue_consume(struct shared_queue *queue, struct shared_receive *loan);
void shared_queue_repay(struct shared_queue *queue, struct shared_receive *loan);

/* Whether it may be a NIC's doing that a claim has failed, and not the client's. */
static inline bool shared_queue_withholds(const struct shared_queue *queue)
{
	return queue->holders && receive_queue_count(&queue->receives);
}

/* Hands out all that nobody holds. */
void shared_queue_lend(struct shared_queue *queue);
/* It has queue pairs that may receive. */
void shared_queue_join(struct shared_queue *queue, struct borrower *borrower);
/* It has none for now, and keeps its loans until another needs them. */
void shared_queue_rest(struct shared_queue *queue, struct borrower *borrower);
/* Nothing can use its loans any more. */
void shared_queue_leave(struct shared_queue *queue, struct borrower *borrower);

/* A message has taken @loan from the borrower. It then ends as a claim does. */
void shared_queue_matched(struct shared_queue *queue, struct borrower *borrower,
			  struct shared_receive *loan);
/* It gives @loan back unused. */
void shared_queue_returned(struct shared_queue *queue, struct borrower *borrower,
			   struct shared_receive *loan);

/*
 * 0 unless @borrower can offer a message any receive of the queue. While the same other number
 * lasts, it always could.
 */
uint64_t shared_queue_era(struct shared_queue *queue, const struct borrower *borrower);
