/*
 * Real completion queues. A virtual one has a feed on each NIC that its queue pairs use, and more
 * when one runs out of room: not every NIC can resize. The client's polls drain them; the thread
 * does when something cannot wait for that.
 */
#include "common/ring.h"
#include "providers/rails/verbs/nic.h"

static struct nic_feed *nic_feed_of(struct feed *feed)
{
	return container_of(feed, struct nic_feed, feed);
}

void feed_drain(struct nic_feed *feed)
{
	completions_drain(&feed->feed);
}

static void drain(struct task *task)
{
	feed_drain(container_of(task, struct nic_feed, drain));
}

/* What completed before the arming raises no event, so a drain follows. */
static void arm(struct feed *base)
{
	struct nic_feed *feed = nic_feed_of(base);
	enum arming wanted;

	if (!feed->active)
		return;
	wanted = feed->impatient || !feed->feed.queue ? ARMED_ALL : feed->feed.queue->arming;
	if (wanted <= feed->arming)
		return;
	feed->arming = wanted;
	ibv_req_notify_cq(feed->feed.cq, wanted == ARMED_SOLICITED);
	task_defer(loop_of(feed->nic), &feed->drain);
}

void feed_notified(struct nic_feed *feed)
{
	feed->feed.polled = false;
	feed->arming = ARMED_NOT;
	feed_drain(feed);
	/* A completion does not say whether it was solicited. One event too many is allowed. */
	if (feed->active && feed->feed.queue && feed->feed.queue->arming == ARMED_SOLICITED)
		completion_queue_wake(feed->feed.queue);
	arm(&feed->feed);
}

static struct nic_feed *create(struct nic *nic, struct completion_queue *queue, uint32_t size)
{
	struct nic_feed *feed = calloc(1, sizeof(*feed));

	if (!feed)
		return NULL;
	feed->feed.backlog = reallocarray(NULL, size, sizeof(struct ibv_wc));
	if (feed->feed.backlog)
		feed->feed.cq = ibv_create_cq(nic->context, size, feed, nic->notifier, 0);
	if (!feed->feed.cq) {
		free(feed->feed.backlog);
		free(feed);
		return NULL;
	}
	feed->feed.drain = completions_drain;
	feed->feed.arm = arm;
	feed->drain.run = drain;
	feed->nic = nic;
	feed->feed.queue = queue;
	feed->size = size;
	list_append(&nic->feeds, &feed->node);
	return feed;
}

/* A feed with room for @wanted more, if possible; and for @needed in any case. */
static struct nic_feed *with_room(struct nic *nic, struct completion_queue *queue, uint32_t needed,
				  uint32_t wanted)
{
	uint64_t size = MAX(2 * wanted, queue ? ring_capacity(queue->ring) : 0);
	uint32_t most = nic->rail->port.device_attributes.max_cqe;
	struct nic_feed *feed;

	wanted = MIN(wanted, most);
	list_for_each(feed, &nic->feeds, node) {
		if (feed->feed.queue != queue)
			continue;
		if (feed->size - feed->reserved >= MAX(wanted, needed))
			return feed;
		size = MAX(size, 2 * (uint64_t)feed->size);
	}
	return needed <= most ? create(nic, queue, MIN(size, most)) : NULL;
}

struct nic_feed *feed_get(struct nic *nic, struct completion_queue *queue, uint32_t needed,
			  uint32_t spare)
{
	struct nic_feed *feed = with_room(nic, queue, needed, needed + spare);

	if (feed)
		feed->reserved += needed;
	return feed;
}

/* What destroyed queue pairs left behind must not outlive their owner. */
void feed_put(struct nic_feed *feed, uint32_t reserved)
{
	feed_drain(feed);
	feed->reserved -= reserved;
	if (feed->reserved)
		return;
	task_cancel(&feed->drain);
	list_remove(&feed->node);
	ibv_destroy_cq(feed->feed.cq);
	table_destroy(&feed->feed.receivers);
	free(feed->feed.backlog);
	free(feed);
}

void feed_activate(struct nic_feed *feed, bool active)
{
	/* Its event for a solicited completion would come too late to be heard. */
	if (!active && feed->feed.queue && feed->feed.queue->arming == ARMED_SOLICITED)
		completion_queue_wake(feed->feed.queue);
	feed->active += active ? 1 : -1;
	if (!feed->active) {
		list_remove(&feed->active_node);
		if (feed->feed.queue)
			feed_part(&feed->feed);
		return;
	}
	list_append(&feed->nic->active_feeds, &feed->active_node);
	if (feed->feed.queue && !list_linked(&feed->feed.node))
		feed_join(&feed->feed);
	arm(&feed->feed);
}

bool feeds_reserve(struct verbs_channel *channel)
{
	const struct endpoint *endpoint = channel->channel.endpoint;
	struct completion_queue *queues[FEED_USES] = { endpoint->send_completions,
						       endpoint->receive_completions };
	const uint32_t needs[FEED_USES] = { channel->wiring.capacity.max_send_wr + 1,
					    channel->wiring.capacity.max_recv_wr + 1,
					    STAMP_DEPTH + 1 };

	for (int use = 0; use < (channel->by_psn ? FEED_STAMPS : FEED_USES); use++) {
		/* One feed for both directions makes for the shortest poll. */
		bool both = use == FEED_SENDS && queues[FEED_RECEIVES] == queues[FEED_SENDS];

		if (channel->feeds[use])
			continue; /* a shared queue's */
		channel->feeds[use] = feed_get(channel->nic, queues[use], needs[use],
					       both ? needs[FEED_RECEIVES] : 0);
		if (!channel->feeds[use])
			return false;
		channel->reserved[use] = needs[use];
	}
	return true;
}

#define for_each_feed(feed, channel) \
	for (int use = 0; use < FEED_USES && ((feed) = (channel)->feeds[use]); use++)

void feeds_release(struct verbs_channel *channel)
{
	struct nic_feed *feed;

	for_each_feed(feed, channel) {
		channel->feeds[use] = NULL;
		feed_put(feed, channel->reserved[use]);
	}
}

void feeds_activate(struct verbs_channel *channel, bool active)
{
	struct nic_feed *feed;

	for_each_feed(feed, channel)
		feed_activate(feed, active);
}

void feeds_set_impatient(struct verbs_channel *channel, bool impatient)
{
	struct nic_feed *feed;

	if (channel->impatient == impatient)
		return;
	channel->impatient = impatient;
	for_each_feed(feed, channel) {
		feed->impatient += impatient ? 1 : -1;
		arm(&feed->feed);
	}
}

void feeds_drain(struct verbs_channel *channel)
{
	struct nic_feed *feed;

	for_each_feed(feed, channel)
		feed_drain(feed);
}
