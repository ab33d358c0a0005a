#include "providers/queues/relay.h"

#include <string.h>

#include "providers/queues/responder.h"

struct parked {
	struct list node;
	struct part part;
	uint8_t bytes[];
};

static void finish(struct endpoint *endpoint, struct ibv_wc wc)
{
	wc.byte_len += endpoint->relay.placed;
	endpoint->relay.placed = 0;
	/* A NIC's completion does not say whether it was solicited. One event too many is allowed.
	 */
	if (!responder_complete(endpoint, wc, true))
		cursor_fail(&endpoint->cursor, IBV_WC_REM_OP_ERR);
}

/* Returns false if it has to wait for a receive. */
static bool deliver(struct endpoint *endpoint, const struct part *part)
{
	struct relay *relay = &endpoint->relay;

	if (endpoint->cursor.position.error)
		return true;
	if (relay->dropping || !responder_claim(endpoint)) {
		relay->dropping = endpoint->unreliable && !part->last;
		return endpoint->unreliable;
	}
	if (!part->size || responder_fill(endpoint, relay->placed, part->bytes, part->size)) {
		relay->placed += part->size;
		if (part->last)
			finish(endpoint, part->wc);
	}
	/* Otherwise it would drop the answers that a rail in software still owes. */
	if (endpoint->cursor.position.error)
		responder_settled(endpoint);
	return true;
}

static void discard(struct relay *relay, struct parked *parked)
{
	list_remove(&parked->node);
	free(parked);
	if (!--relay->parked_count)
		list_remove(&relay->starved_node);
}

void relay_unpark(struct shared_queue *shared)
{
	struct relay *relay;

	list_for_each_safe(relay, &shared->starved, starved_node) {
		struct endpoint *endpoint = container_of(relay, struct endpoint, relay);
		struct parked *parked;

		if (!receive_queue_head(&shared->receives))
			break;
		list_for_each_safe(parked, &relay->parked, node) {
			if (!deliver(endpoint, &parked->part))
				break;
			discard(relay, parked);
		}
		endpoint->notify(endpoint, ENDPOINT_UNPARKED);
		/* The queue is empty again. Another endpoint gets the next receive. */
		if (relay->parked_count) {
			list_remove(&relay->starved_node);
			list_append(&shared->starved, &relay->starved_node);
			break;
		}
	}
	shared->has_starved = !list_empty(&shared->starved);
}

static void park(struct endpoint *endpoint, const struct part *part)
{
	struct parked *parked = malloc(sizeof(*parked) + part->size);
	struct shared_queue *shared = endpoint->shared;
	struct relay *relay = &endpoint->relay;

	if (!parked) {
		cursor_fail(&endpoint->cursor, IBV_WC_REM_OP_ERR);
		responder_settled(endpoint);
		return;
	}
	*parked = (struct parked){ .part = *part };
	parked->part.bytes = memcpy(parked->bytes, part->bytes, part->size);
	if (!relay->parked_count++)
		list_init(&relay->parked);
	list_append(&relay->parked, &parked->node);
	list_append(&shared->starved, &relay->starved_node);

	shared->has_starved = true;
	/* Pairs with post_srq_recv(): either it sees that, or its receive is seen here. */
	atomic_thread_fence(memory_order_seq_cst);
	relay_unpark(shared);
}

void relay_take(struct endpoint *endpoint, const struct part *part)
{
	if (endpoint->relay.parked_count || !deliver(endpoint, part))
		park(endpoint, part);
}

/* Drops from the end: everything, or only what follows the last whole message. */
static void cut_back(struct relay *relay, bool all)
{
	relay->placed = 0;
	relay->dropping = false;
	for (struct list *node = relay->parked.previous; relay->parked_count;) {
		struct parked *parked = container_of(node, struct parked, node);

		if (parked->part.last && !all)
			return;
		node = node->previous;
		discard(relay, parked);
	}
}

void relay_interrupt(struct endpoint *endpoint)
{
	cut_back(&endpoint->relay, false);
}

void relay_reset(struct endpoint *endpoint)
{
	cut_back(&endpoint->relay, true);
}
