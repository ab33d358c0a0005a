/*
 * Messages that a NIC has received into buffers of Tandem's, because the client's receives cannot
 * be given to it: they are shared, or the want of one must drop the message. They come in parts and
 * are copied. The NIC has acknowledged them already, so those that find a shared queue empty are
 * parked with the endpoint, where they outlast their channel.
 */
#pragma once

#include "providers/queues/endpoint.h"

static inline bool endpoint_is_relayed(const struct endpoint *endpoint)
{
	return endpoint->shared || endpoint->unreliable;
}

struct part {
	const void *bytes;
	uint32_t size;
	bool last;
	/* If it is: the opcode and the immediate, and a WRITE's length. */
	struct ibv_wc wc;
};

void relay_take(struct endpoint *endpoint, const struct part *part);
/* The channel is fenced. A message that it left unfinished will start over. */
void relay_interrupt(struct endpoint *endpoint);
/* Receives have been posted. */
void relay_unpark(struct shared_queue *shared);
/* Drops all that is parked. */
void relay_reset(struct endpoint *endpoint);
