/* A ring of buffers that a channel receives into, in place of the client's. */
#include <string.h>
#include <unistd.h>

#include "common/say.h"
#include "providers/queues/relay.h"
#include "providers/rails/verbs/nic.h"

#define RING_SIZE ((size_t)BOUNCE_DEPTH * BOUNCE_SIZE)

bool bounce_create(struct verbs_channel *channel)
{
	/* On pages of their own, since ibv_fork_init() keeps registered pages from a child. */
	void *ring = aligned_alloc(getpagesize(), roundup(RING_SIZE, getpagesize()));
	static bool said;

	if (ring)
		channel->bounce =
			ibv_reg_mr(channel->wiring.pd, ring, RING_SIZE, IBV_ACCESS_LOCAL_WRITE);
	if (channel->bounce)
		return true;
	if (!said)
		say("rail %s cannot register %zu KiB for a queue pair that is UC or has an SRQ: %s; they count against the memlock limit",
		    channel->rail->rail.card.name, RING_SIZE / KIB, strerror(errno));
	said = true;
	free(ring);
	return false;
}

void bounce_destroy(struct verbs_channel *channel)
{
	void *ring;

	if (!channel->bounce)
		return;
	ring = channel->bounce->addr;
	ibv_dereg_mr(channel->bounce);
	channel->bounce = NULL;
	free(ring);
}

static uint8_t *buffer_at(const struct verbs_channel *channel, uint64_t number)
{
	return (uint8_t *)channel->bounce->addr + number % BOUNCE_DEPTH * (size_t)BOUNCE_SIZE;
}

/* What is parked counts against the ring, so a client that posts nothing stops its sender. */
void bounce_refill(struct verbs_channel *channel)
{
	const struct relay *relay = &channel->channel.endpoint->relay;

	while (!channel->fencing && !channel->fault &&
	       channel->receives_pushed - channel->bounced + relay->parked_count < BOUNCE_DEPTH) {
		struct ibv_sge room = { (uintptr_t)buffer_at(channel, channel->receives_pushed),
					BOUNCE_SIZE, channel->bounce->lkey };
		struct ibv_recv_wr *refused, wr = { .wr_id = work_id(channel, WORK_BOUNCE, 0),
						    .sg_list = &room,
						    .num_sge = 1 };

		if (ibv_post_recv(channel->lanes[LANE_MAIN], &wr, &refused))
			channel_fail(channel, CAUSE_CHANNEL_FAILED);
		else
			channel->receives_pushed++;
	}
}

void bounce_relay(struct verbs_channel *channel, uint32_t size, const struct ibv_wc *last)
{
	struct part part = { .bytes = buffer_at(channel, channel->bounced),
			     .size = size,
			     .last = last };

	if (last) {
		part.wc = *last;
		part.wc.byte_len -= size;
	}
	relay_take(channel->channel.endpoint, &part);
	channel->bounced++;
	bounce_refill(channel);
}
