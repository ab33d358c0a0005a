#include "providers/tandem/courier.h"

#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "providers/queues/requester.h"
#include "providers/tandem/cm/cm.h"
#include "providers/tandem/ud.h"

/* Each way. Letters beyond these wait in the backlog. */
#define SLOTS 16
#define BACKLOG_LIMIT 64
/* Longer than a failover, so that one loses nothing. */
#define PATIENCE (2 * SECOND)

static const struct addressee *const addressees[LETTER_KINDS] = {
	[LETTER_DATAGRAM] = &ud_addressee,
	[LETTER_CM] = &cm_addressee,
};

struct letter {
	struct list node;
	enum letter_kind kind;
	uint64_t posted_at;
	size_t size;
	uint8_t bytes[];
};

struct slots {
	uint8_t outgoing[SLOTS][MAX_LETTER_SIZE];
	uint8_t incoming[SLOTS][MAX_LETTER_SIZE];
};

struct courier {
	struct remote *remote;
	struct address named; /* by the last offer. After a reboot only a LID is still the same. */
	struct list backlog, waiters;
	unsigned int backlog_count;
	uint64_t moved_at; /* when a letter last arrived, or the wait for that began */

	uint64_t needed_at;

	/* Once the remote has been met: */
	struct qp_connection *connection;
	struct endpoint endpoint;
	struct completion_queue completions;
	struct slots *slots;
	struct region region;
	struct task round;
	bool failed;
};

static struct loop *loop_of(const struct courier *courier)
{
	return engine_loop(courier->remote->station->engine);
}

static struct segment segment_for(const struct courier *courier, const uint8_t *slot, size_t size)
{
	return (struct segment){ (uintptr_t)slot, size, courier->region.key };
}

static bool has_free_slot(const struct courier *courier)
{
	return courier->connection &&
	       log_posted(&courier->endpoint.log) < requester_end_of_room(&courier->endpoint);
}

static bool has_letters(const struct courier *courier)
{
	return courier->backlog_count || (courier->connection && log_busy(&courier->endpoint.log));
}

/* A letter is a SEND, with its kind as the immediate. */
static void post_letter(struct courier *courier, enum letter_kind kind, const void *bytes,
			size_t size)
{
	struct log *log = &courier->endpoint.log;
	uint64_t number = log_posted(log);
	struct request *request = log_at(log, number);
	uint8_t *slot = courier->slots->outgoing[number % SLOTS];

	*request = (struct request){
		.operation = OPERATION_SEND_IMMEDIATE,
		.immediate = kind,
		.length = size,
		.flags = REQUEST_SIGNALED,
		.segment_count = 1,
	};
	request->segments[0] = segment_for(courier, memcpy(slot, bytes, size), size);
	log_publish(log, number + 1);
}

static void post_slot(struct courier *courier, uint64_t index)
{
	struct receive_queue *queue = &courier->endpoint.receives;
	struct receive *receive = receive_queue_at(queue, queue->posted);

	*receive = (struct receive){ .id = index, .length = MAX_LETTER_SIZE, .segment_count = 1 };
	receive->segments[0] =
		segment_for(courier, courier->slots->incoming[index], MAX_LETTER_SIZE);
	receive_queue_publish(queue, queue->posted + 1);
}

static void post_backlog(struct courier *courier)
{
	struct letter *letter;

	list_for_each_safe(letter, &courier->backlog, node) {
		if (!has_free_slot(courier))
			break;
		post_letter(courier, letter->kind, letter->bytes, letter->size);
		list_remove(&letter->node);
		courier->backlog_count--;
		free(letter);
	}
}

static void release_waiters(struct courier *courier)
{
	struct task *waiter;

	list_for_each_safe(waiter, &courier->waiters, node) {
		task_cancel(waiter);
		task_defer(loop_of(courier), waiter);
	}
}

static void deliver(struct courier *courier)
{
	struct remote *remote = courier->remote;
	struct ibv_wc wc;

	while (completion_queue_take(&courier->completions, &wc, 1)) {
		if (!(wc.opcode & IBV_WC_RECV)) {
			courier->moved_at = clock_now();
			continue;
		}
		if (wc.opcode == IBV_WC_RECV && wc.imm_data < LETTER_KINDS &&
		    addressees[wc.imm_data])
			addressees[wc.imm_data]->receive(remote->station, &remote->card,
							 courier->slots->incoming[wc.wr_id],
							 wc.byte_len);
		post_slot(courier, wc.wr_id);
	}
}

static void free_equipment(struct courier *courier)
{
	if (list_linked(&courier->region.node))
		station_remove_region(courier->remote->station, &courier->region);
	free(courier->slots);
	completion_queue_destroy(&courier->completions);
	receive_queue_destroy(&courier->endpoint.receives);
	log_destroy(&courier->endpoint.log);
}

static void forward(const struct courier *from, enum letter_kind kind, const void *bytes,
		    size_t size)
{
	if (kind < LETTER_KINDS && addressees[kind] && addressees[kind]->forwarded)
		courier_offer(from->remote->station, &from->named, kind, bytes, size, NULL);
}

/* The other end is gone, and another process may have been at its address for a while. */
static void forward_undelivered(const struct courier *courier)
{
	const struct log *log = &courier->endpoint.log;
	const struct letter *letter;

	for (uint64_t number = MAX(log->answered, log_finished_by_nic(log));
	     number < log_posted(log); number++)
		forward(courier, log_at(log, number)->immediate,
			courier->slots->outgoing[number % SLOTS], log_at(log, number)->length);
	list_for_each(letter, &courier->backlog, node)
		if (remote_may_have_successor(courier->remote, letter->posted_at))
			forward(courier, letter->kind, letter->bytes, letter->size);
}

static void end(struct remote *remote, bool tell)
{
	struct courier *courier = remote->courier;
	struct qp_connection *connection = courier->connection;
	bool deserted = remote->peer.dead ||
			(connection && connection->connection.cause == CAUSE_REMOTE_GONE);
	struct letter *letter;

	remote->courier = NULL;
	courier->connection = NULL;
	if (connection)
		qp_connection_close(connection);
	if (tell && deserted)
		forward_undelivered(courier);
	if (connection) {
		if (tell)
			deliver(courier);
		free_equipment(courier);
	}
	task_cancel(&courier->round);
	release_waiters(courier);
	list_for_each_safe(letter, &courier->backlog, node)
		free(letter);
	free(courier);

	for (int kind = 0; tell && kind < LETTER_KINDS; kind++)
		if (addressees[kind] && addressees[kind]->lost)
			addressees[kind]->lost(remote->station, &remote->card);
}

void courier_destroy(struct remote *remote)
{
	if (remote->courier)
		end(remote, false);
}

/* Nobody polls a courier, so its queue is always armed. */
static void make_round(struct task *task)
{
	struct courier *courier = container_of(task, struct courier, round);

	deliver(courier);
	post_backlog(courier);
	if (courier->failed || (courier->remote->station->leaving && !has_letters(courier))) {
		end(courier->remote, true);
		return;
	}
	if (courier->backlog_count < BACKLOG_LIMIT)
		release_waiters(courier);
	completion_queue_arm(&courier->completions, ARMED_ALL);
	qp_connection_push(courier->connection);
}

static void completed(struct completion_queue *queue, UNUSED enum completion_event event)
{
	struct courier *courier = container_of(queue, struct courier, completions);

	task_defer(loop_of(courier), &courier->round);
}

static void notify(struct endpoint *endpoint, enum endpoint_event event)
{
	struct courier *courier = container_of(endpoint, struct courier, endpoint);

	if (event == ENDPOINT_REQUEST)
		publish_soon(courier->remote->station->engine);
	if (event != ENDPOINT_FAILED)
		return;
	courier->failed = true;
	task_defer(loop_of(courier), &courier->round);
}

void courier_refused(struct region *region)
{
	notify(&container_of(region, struct courier, region)->endpoint, ENDPOINT_FAILED);
}

static bool equip(struct courier *courier)
{
	struct station *station = courier->remote->station;
	struct endpoint *endpoint = &courier->endpoint;

	*endpoint = (struct endpoint){
		.number = COURIER_NUMBER,
		.remote_number = COURIER_NUMBER,
		.regions = &station->regions,
		.domain = &station->domain,
		.notify = notify,
		.attributes = { .path_mtu = IBV_MTU_4096,
				.ah_attr.grh.traffic_class = station->traffic.traffic_class,
				.ah_attr.sl = station->traffic.service_level,
				.min_rnr_timer = 8, /* 0.16 ms */
				.timeout = 16,	    /* 0.27 s */
				.rnr_retry = RNR_RETRY_FOR_EVER },
		.capacity = { SLOTS, SLOTS, 1, 1, 0 },
		.may_send = true,
		.send_completions = &courier->completions,
		.receive_completions = &courier->completions,
	};
	/* On pages of their own, since ibv_fork_init() keeps registered pages from a child. */
	courier->slots = aligned_alloc(getpagesize(), roundup(sizeof(struct slots), getpagesize()));
	courier->region = (struct region){
		.domain = &station->domain,
		.memory = (uint8_t *)courier->slots,
		.own = true,
		.iova = (uintptr_t)courier->slots,
		.length = sizeof(struct slots),
		.access = IBV_ACCESS_LOCAL_WRITE,
	};
	return completion_queue_create(&courier->completions, 2 * SLOTS, completed) &&
	       courier->slots && log_create(&endpoint->log, SLOTS, sizeof(struct segment)) &&
	       receive_queue_create(&endpoint->receives, SLOTS, 1) &&
	       !station_adopt_region(station, &courier->region);
}

static bool connect_courier(struct courier *courier)
{
	struct remote *remote = courier->remote;

	if (equip(courier))
		courier->connection =
			qp_connection_open(remote, &remote->card.address, &courier->endpoint);
	if (!courier->connection) {
		free_equipment(courier);
		return false;
	}
	for (int i = 0; i < SLOTS; i++)
		post_slot(courier, i);
	completion_queue_arm(&courier->completions, ARMED_ALL);
	return true;
}

/* Returns NULL if memory ran out. */
static struct courier *courier_of(struct remote *remote)
{
	struct courier *courier = remote->courier ?: calloc(1, sizeof(*courier));

	if (!courier || remote->courier)
		return courier;
	courier->remote = remote;
	courier->round.run = make_round;
	courier->moved_at = courier->needed_at = clock_now();
	list_init(&courier->backlog);
	list_init(&courier->waiters);
	if (remote_is_met(remote) && !connect_courier(courier)) {
		free(courier);
		return NULL;
	}
	return remote->courier = courier;
}

static int accept_letter(struct courier *courier, enum letter_kind kind, const void *bytes,
			 size_t size)
{
	struct letter *letter;

	if (!has_letters(courier))
		courier->moved_at = clock_now();
	if (!courier->backlog_count && has_free_slot(courier)) {
		post_letter(courier, kind, bytes, size);
		qp_connection_push(courier->connection);
		return 0;
	}
	letter = malloc(sizeof(*letter) + size);
	if (!letter)
		return ENOMEM;
	*letter = (struct letter){ .kind = kind, .posted_at = clock_now(), .size = size };
	memcpy(letter->bytes, bytes, size);
	list_append(&courier->backlog, &letter->node);
	courier->backlog_count++;
	return 0;
}

static bool is_stalled(const struct courier *courier, uint64_t now)
{
	return now > courier->moved_at + PATIENCE;
}

/* @remote is NULL if memory ran out. */
static int offer(struct remote *remote, const struct address *named, enum letter_kind kind,
		 const void *letter, size_t size, struct task *retry)
{
	struct courier *courier;

	if (size > MAX_LETTER_SIZE)
		return EMSGSIZE;
	courier = remote ? courier_of(remote) : NULL;
	if (!courier)
		return ENOMEM;
	if (named)
		courier->named = *named;
	if (!retry || courier->backlog_count < BACKLOG_LIMIT)
		return accept_letter(courier, kind, letter, size);
	if (is_stalled(courier, clock_now()))
		return ENOBUFS;
	list_append(&courier->waiters, &retry->node);
	return EAGAIN;
}

int courier_offer(struct station *station, const struct address *to, enum letter_kind kind,
		  const void *letter, size_t size, struct task *retry)
{
	if (loop_abandoned(engine_loop(station->engine)))
		return EIO;
	return offer(remote_at(station, to), to, kind, letter, size, retry);
}

int courier_send(struct station *station, uint64_t incarnation, enum letter_kind kind,
		 const void *letter, size_t size)
{
	struct remote *remote = remote_known(station, incarnation);

	if (loop_abandoned(engine_loop(station->engine)))
		return EIO;
	return remote ? offer(remote, NULL, kind, letter, size, NULL) : 0;
}

struct connection *courier_connection(const struct remote *remote)
{
	return remote->courier && remote->courier->connection ?
		       &remote->courier->connection->connection :
		       NULL;
}

void courier_summon(struct remote *remote, const struct message *step)
{
	const struct connection *connection = courier_connection(remote);

	if (step->from.number != COURIER_NUMBER || step->to.life || remote->station->leaving)
		return;
	/* The other end has started over, and its last word never came. */
	if (connection && connection->established && step->from.life > connection->remote.life)
		end(remote, true);
	courier_of(remote);
}

/* An orphan first reads its peer's last token, so that no letter is forwarded that has arrived. */
static bool is_over(const struct connection *connection)
{
	return connection->state == CONNECTION_ORPHANED ? !log_busy(connection->log) :
							  connection->state != CONNECTION_ACTIVE;
}

void courier_tend(struct remote *remote, uint64_t now)
{
	const struct peer *peer = &remote->peer;
	struct courier *courier = remote->courier;
	const struct connection *connection = courier_connection(remote);

	if (!courier)
		return;
	/* No client can destroy it, so it must not outlast a peer that has vanished. */
	if (!peer_cut_off(peer, now) || peer->stopped || peer->active_count > 1)
		courier->needed_at = now;
	if (peer->dead || (remote->station->leaving && !has_letters(courier)) ||
	    (connection && is_over(connection)) ||
	    now > MAX(courier->needed_at, courier->moved_at) + peer->policy->grace)
		end(remote, true);
	else if (is_stalled(courier, now))
		release_waiters(courier);
}

void courier_hand_over(struct remote *from, struct remote *to)
{
	struct courier *courier = from->courier ? courier_of(to) : NULL;
	struct letter *letter;
	int error = 0;

	if (!courier)
		return;
	courier->named = from->courier->named;
	list_for_each(letter, &from->courier->backlog, node)
		error = error ?: accept_letter(courier, letter->kind, letter->bytes, letter->size);
	if (!error)
		end(from, false);
}
