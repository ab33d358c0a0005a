/*
 * Posted receives, in order. One thread at a time posts; they are used under the engine's lock. A
 * receive stays at the head until it completes, so a message that starts over finds the same one.
 */
#pragma once

#include <stdlib.h>

#include "failover/log.h"

struct receive {
	uint64_t id;
	uint32_t length;
	uint32_t segment_count;
	struct segment segments[];
};

struct receive_queue {
	uint8_t *entries;
	uint32_t stride, mask, depth;
	/* Each is stored with release and loaded by the other side with acquire. */
	_Atomic uint64_t posted, used;
};

static inline bool receive_queue_create(struct receive_queue *queue, uint32_t depth,
					uint32_t segments)
{
	queue->stride = sizeof(struct receive) + segments * sizeof(struct segment);
	queue->mask = round_up_to_power_of_two(depth) - 1;
	queue->depth = depth;
	queue->entries = calloc(queue->mask + 1, queue->stride);
	return queue->entries;
}

static inline void receive_queue_destroy(struct receive_queue *queue)
{
	free(queue->entries);
}

static inline struct receive *receive_queue_at(const struct receive_queue *queue, uint64_t number)
{
	return (struct receive *)(queue->entries + (size_t)(number & queue->mask) * queue->stride);
}

/* The slot to fill before receive_queue_post(), or NULL if the queue is full. */
static inline struct receive *receive_queue_tail(const struct receive_queue *queue)
{
	uint64_t posted = atomic_load_explicit(&queue->posted, memory_order_relaxed);

	if (posted - atomic_load_explicit(&queue->used, memory_order_acquire) >= queue->depth)
		return NULL;
	return receive_queue_at(queue, posted);
}

static inline void receive_queue_post(struct receive_queue *queue)
{
	uint64_t posted = atomic_load_explicit(&queue->posted, memory_order_relaxed);

	atomic_store_explicit(&queue->posted, posted + 1, memory_order_release);
}

static inline uint32_t receive_queue_count(const struct receive_queue *queue)
{
	return queue->posted - queue->used;
}

/* NULL if there is none. */
static inline const struct receive *receive_queue_head(const struct receive_queue *queue)
{
	uint64_t used = atomic_load_explicit(&queue->used, memory_order_relaxed);

	if (used == atomic_load_explicit(&queue->posted, memory_order_acquire))
		return NULL;
	return receive_queue_at(queue, used);
}

static inline void receive_queue_pop(struct receive_queue *queue)
{
	uint64_t used = atomic_load_explicit(&queue->used, memory_order_relaxed);

	atomic_store_explicit(&queue->used, used + 1, memory_order_release);
}
