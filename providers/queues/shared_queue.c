#include "providers/queues/shared_queue.h"

#include "common/clock.h"

#define REVIEW_INTERVAL (5 * MILLISECOND)
/* Software keeps its share for this long after its last message. */
#define SOFTWARE_LINGERS SECOND
/* A recall costs the NIC a packet for each receive, so shares may differ by this factor. */
#define UNEVENNESS 4

static struct shared_receive *first_of(const struct list *loans)
{
	return list_empty(loans) ? NULL : list_first(loans, struct shared_receive, node);
}

/* One that nobody holds, or NULL. */
static struct shared_receive *take(struct shared_queue *queue)
{
	struct shared_receive *loan = first_of(&queue->repaid);
	const struct receive *receive;

	if (loan) {
		list_remove(&loan->node);
		return loan;
	}
	if (queue->taken == atomic_load_explicit(&queue->receives.posted, memory_order_acquire))
		return NULL;
	loan = first_of(&queue->free_slots);
	if (loan) {
		list_remove(&loan->node);
	} else {
		loan = shared_queue_loan(queue, queue->slots_touched);
		loan->slot = queue->slots_touched++;
	}
	receive = receive_queue_at(&queue->receives, queue->taken++);
	loan->receive = *receive;
	for (uint32_t i = 0; i < receive->segment_count; i++)
		loan->receive.segments[i] = receive->segments[i];
	return loan;
}

static int64_t share_of(const struct borrower *borrower)
{
	return (int64_t)borrower->count - borrower->recalled;
}

static struct borrower *poorest(const struct shared_queue *queue)
{
	struct borrower *borrower, *found = list_first(&queue->borrowers, struct borrower, node);

	list_for_each(borrower, &queue->borrowers, node)
		if (share_of(borrower) < share_of(found))
			found = borrower;
	return found;
}

static void stop_lending_to(struct shared_queue *queue, struct borrower *borrower)
{
	list_remove(&borrower->node);
	if (queue->resting == borrower)
		queue->resting = NULL;
	queue->lending = !list_empty(&queue->borrowers);
}

/* Returns false if there was nothing to lend. */
static bool lend_to(struct shared_queue *queue, struct borrower *borrower, uint32_t most)
{
	struct shared_receive *first = take(queue);

	for (struct shared_receive *loan = first; loan; loan = --most ? take(queue) : NULL) {
		loan->serial = ++queue->last_serial;
		list_append(&borrower->loans, &loan->node);
		borrower->count++;
	}
	if (first && borrower->ops && !borrower->ops->lent(borrower, first))
		stop_lending_to(queue, borrower);
	return first;
}

void shared_queue_lend(struct shared_queue *queue)
{
	/* In the child of a fork, the NICs' queues are the parent's. */
	while (!list_empty(&queue->borrowers) && !loop_abandoned(queue->loop)) {
		bool alone = queue->borrowers.next == queue->borrowers.previous;

		if (!lend_to(queue, poorest(queue), alone ? UINT32_MAX : 1) || alone)
			return;
	}
}

static void release(struct borrower *borrower, struct shared_receive *loan)
{
	list_remove(&loan->node);
	borrower->count--;
}

void shared_queue_matched(struct shared_queue *queue, struct borrower *borrower,
			  struct shared_receive *loan)
{
	release(borrower, loan);
	if (list_linked(&borrower->node) && queue->borrowers.next != &borrower->node) {
		list_remove(&borrower->node);
		list_append(queue->borrowers.next, &borrower->node);
	}
}

void shared_queue_repay(struct shared_queue *queue, struct shared_receive *loan)
{
	list_append(&queue->repaid, &loan->node);
	shared_queue_lend(queue);
}

void shared_queue_returned(struct shared_queue *queue, struct borrower *borrower,
			   struct shared_receive *loan)
{
	release(borrower, loan);
	if (list_linked(&borrower->node)) {
		list_remove(&borrower->node);
		list_append(&queue->borrowers, &borrower->node);
	}
	queue->era++;
	shared_queue_repay(queue, loan);
}

void shared_queue_consume(struct shared_queue *queue, struct shared_receive *loan)
{
	list_append(&queue->free_slots, &loan->node);
	receive_queue_pop(&queue->receives);
	if (queue->limit && receive_queue_count(&queue->receives) < queue->limit) {
		queue->limit = 0;
		queue->limit_reached(queue);
	}
}

static void even_out(struct shared_queue *queue)
{
	const struct borrower *poor = poorest(queue);
	int64_t least = MAX(share_of(poor), 0), excess;
	struct borrower *borrower, *rich = NULL;

	list_for_each(borrower, &queue->borrowers, node)
		if (borrower != poor && (!rich || share_of(borrower) > share_of(rich)))
			rich = borrower;
	if (!rich || share_of(rich) <= UNEVENNESS * least)
		return;
	excess = (share_of(rich) - least + 1) / 2;
	if (rich->ops) {
		rich->recalled += excess;
		rich->ops->recall(rich);
	}
	while (!rich->ops && excess--)
		shared_queue_returned(queue, rich, first_of(&rich->loans));
}

/* A client that waits for the limit's event need not poll. */
static void schedule_review(struct shared_queue *queue)
{
	bool wanted = queue->holders > 1 || queue->software.joined ||
		      (queue->limit && !list_empty(&queue->borrowers));

	if (wanted && !queue->timer.when)
		timer_set(queue->loop, &queue->timer, clock_now() + REVIEW_INTERVAL);
}

static void review(struct timer *timer)
{
	struct shared_queue *queue = container_of(timer, struct shared_queue, timer);
	struct borrower *borrower, *nics[MAX_HOST_RAILS];
	unsigned int count = 0;

	/* Collecting changes their order. */
	list_for_each(borrower, &queue->borrowers, node)
		if (borrower->ops && count < ARRAY_SIZE(nics))
			nics[count++] = borrower;
	for (unsigned int i = 0; i < count; i++)
		nics[i]->ops->collect(nics[i]);
	if (queue->holders == queue->software.joined ||
	    queue->loop->now > queue->claimed_at + SOFTWARE_LINGERS)
		shared_queue_leave(queue, &queue->software);
	if (!list_empty(&queue->borrowers))
		even_out(queue);
	schedule_review(queue);
}

void shared_queue_set_limit(struct shared_queue *queue, uint32_t limit)
{
	queue->limit = limit;
	schedule_review(queue);
}

void shared_queue_join(struct shared_queue *queue, struct borrower *borrower)
{
	struct borrower *resting = queue->resting;

	if (!borrower->joined) {
		list_init(&borrower->loans);
		borrower->joined = true;
		queue->holders++;
		queue->era++;
	}
	queue->resting = NULL;
	list_append(&queue->borrowers, &borrower->node);
	queue->lending = true;
	/* Pairs with post_srq_recv(): either it sees that, or its receive is lent here. */
	atomic_thread_fence(memory_order_seq_cst);
	if (resting && resting != borrower)
		resting->ops->call_in(resting);
	shared_queue_lend(queue);
	if (!list_empty(&queue->borrowers))
		even_out(queue);
	schedule_review(queue);
}

void shared_queue_rest(struct shared_queue *queue, struct borrower *borrower)
{
	stop_lending_to(queue, borrower);
	if (queue->holders == 1)
		queue->resting = borrower;
	else
		borrower->ops->call_in(borrower);
}

void shared_queue_leave(struct shared_queue *queue, struct borrower *borrower)
{
	struct shared_receive *loan;

	if (!borrower->joined)
		return;
	stop_lending_to(queue, borrower);
	borrower->joined = false;
	queue->holders--;
	queue->era++;
	while ((loan = first_of(&borrower->loans))) {
		release(borrower, loan);
		list_append(&queue->repaid, &loan->node);
	}
	shared_queue_lend(queue);
}

void shared_queue_count_software_user(struct shared_queue *queue, int change)
{
	struct borrower *borrower;

	queue->software_users += change;
	if (change < 0)
		return;
	list_for_each_safe(borrower, &queue->borrowers, node) {
		if (borrower->ops) {
			stop_lending_to(queue, borrower);
			borrower->ops->call_in(borrower);
		}
	}
	if (queue->resting)
		queue->resting->ops->call_in(queue->resting);
}

struct shared_receive *shared_queue_claim(struct shared_queue *queue)
{
	struct borrower *software = &queue->software;
	struct shared_receive *loan;

	if (!queue->holders)
		return take(queue);
	queue->claimed_at = queue->loop->now;
	if (!software->joined)
		shared_queue_join(queue, software);
	loan = first_of(&software->loans);
	if (!loan)
		return take(queue);
	shared_queue_matched(queue, software, loan);
	return loan;
}

uint64_t shared_queue_era(struct shared_queue *queue, const struct borrower *borrower)
{
	return queue->holders > 1 || borrower->recalled || borrower->doubted ? 0 : queue->era;
}

bool shared_queue_create(struct shared_queue *queue, struct loop *loop, uint32_t depth,
			 uint32_t segments)
{
	*queue = (struct shared_queue){ .max_segments = segments,
					.loop = loop,
					.timer.fire = review };
	list_init(&queue->free_slots);
	list_init(&queue->repaid);
	list_init(&queue->borrowers);
	if (receive_queue_create(&queue->receives, depth, segments))
		queue->slots = calloc(depth, offsetof(struct shared_receive, receive) +
						     queue->receives.stride);
	if (!queue->slots)
		receive_queue_destroy(&queue->receives);
	return queue->slots;
}

void shared_queue_destroy(struct shared_queue *queue)
{
	timer_cancel(queue->loop, &queue->timer);
	receive_queue_destroy(&queue->receives);
	free(queue->slots);
}
