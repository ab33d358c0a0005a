/*
 * The verbs rail: one port of a real NIC, driven through public verbs alone.
 *
 * A channel is a real RC queue pair that holds the client's own requests and receives, so SEND,
 * WRITE and READ are zero-copy and need no CPU at the target. All else travels as datagrams, on one
 * UD queue pair for the rail: probes, control messages, keys, and atomics, which the responder's
 * software executes so that it can remember their results.
 *
 * What a NIC has executed is learnt in one of two modes. In PSN mode it is read from the fenced
 * queue pair. In count mode completions are counted: plain WRITEs, which have none, go over a
 * second queue pair, the stamp lane, each with an immediate. Only one lane has requests in flight
 * at a time.
 *
 * While a domain has device memory that the NIC cannot register, its channels are staged: they
 * carry the frames of a software responder (framer.h), from and to bounce buffers. So are those of
 * a NIC whose fence leaves no other way to be sure of what it has executed; those whose shared
 * queue cannot be on the NIC (srq.h); and UC, which must drop a message that finds no receive.
 */
#pragma once

#include "common/worker.h"
#include "providers/rails/verbs/formats.h"

struct verbs_rail {
	struct rail rail;
	struct rdma_port port;
	const struct links *links;
	const struct config *config;
	struct ibv_context *(*open_device)(const char *name);

	bool awake;
	bool told_staging, told_unusable;
	struct nic *nic; /* NULL while the device is gone */
	struct nic_address address;
	struct timer review;
	bool review_port;
	struct job reopening;
	struct ibv_context *reopened;
	uint64_t collected_at;

	/* What can block on a cut link does not hold up what a failover needs. */
	struct worker builder, fencer, resolver, wrecker;
	struct table paths, channels;
	uint32_t last_id;
};

#define FULL_MEMBER 0x8000 /* in a P_Key */
#define SEND_SLOTS 256
#define RECEIVE_SLOTS 768
#define HELLO_INTERVAL (10 * MILLISECOND)

/* What the probe has found a NIC to do. Zeroed, they promise nothing. */
struct nic_traits {
	bool by_psn;	       /* its PSN tells what it has executed */
	bool keeps_successes;  /* of receives, through a move to the error state */
	bool flushes;	       /* its receives there, also one that is posted afterwards */
	bool flushes_unbidden; /* that one, without a second move */
};

/* One opening of the device. It lasts until all that was made on it is gone. */
struct nic {
	struct verbs_rail *rail;
	struct ibv_context *context;
	unsigned int references;
	struct task release;
	struct source async_events, completion_events;
	struct ibv_comp_channel *notifier;
	struct ibv_pd *pd; /* for Tandem's own traffic */

	struct ibv_port_attr attributes;
	struct ibv_gid_entry gid;
	bool native;		  /* the keys of the regions whose home it is are its own */
	bool direct_keys;	  /* and so are their local keys */
	bool unresponsive;	  /* it has died, or a fence has run out of time */
	bool dead;		  /* so it executes nothing, and takes no command */
	uint16_t partition_index; /* for Tandem's own traffic */
	__be16 partition_key;
	bool probed;
	struct nic_traits traits;
	struct probe *probe;
	unsigned int failed_probes;
	/* Of the event that a queue pair has had its last shared receive. Older rxe raises none. */
	bool raises_last_receive, omits_last_receive;

	struct list feeds, active_feeds, channels, domains, registrations;
	struct datagram_queue *datagrams; /* NULL unless it works */
};

/* The way to a remote rail. Resolving it can block, and datagrams in flight still need it. */
struct nic_route {
	struct job job;
	struct nic *nic;
	struct verbs_path *path; /* NULL once that is closed */
	struct ibv_ah_attr attributes;
	struct ibv_ah *handle;
	unsigned int references;
};

/* The keys whose translations the peer of a path has been told. */
struct told_keys {
	struct regions *regions; /* which holds each of them */
	struct table keys;
	uint32_t *withdrawn; /* no longer in the table, and not yet confirmed to be forgotten */
	uint32_t withdrawn_count, room;
	uint64_t serial; /* of the last withdrawal */
	struct timer reminder;
	uint64_t interval;
};

struct verbs_path {
	struct rail_path path;
	enum path_role role;
	uint32_t id, remote_id;
	uint64_t own, peer, generation; /* the two incarnations */
	uint8_t name;			/* 0 for the two home rails */
	struct key shared_key;
	struct nic_address remote;
	struct traffic_class traffic;
	struct nic_route *route;
	bool open, remote_by_psn, remote_counts;
	bool by_psn, counts_soundly; /* both NICs do */
	struct timer hello;
	uint64_t created_at, watched_at;

	struct table keys; /* the peer's, to what they are on its rail */
	uint64_t serial_heard;
	struct told_keys told;
	struct list channels;
};

#define STAMP_DEPTH 256
#define BOUNCE_DEPTH 32
#define OUTGOING_DEPTH 16
/* Above the 8 KiB segments of UCX with their headers. */
#define BOUNCE_SIZE (12 * KIB)

/* A real completion queue, shared by channels that complete into one virtual one. */
struct nic_feed {
	struct feed feed;
	struct ibv_cq *cq;
	struct nic *nic;
	struct completion_queue *queue; /* NULL for stamps */
	struct list node, active_node;
	uint32_t size, reserved; /* it has room for a flush of everything */
	unsigned int active;	 /* started channels */
	unsigned int impatient;	 /* those that cannot wait for the client to poll */
	enum arming arming;
	struct task drain;
};

enum feed_use {
	FEED_SENDS,
	FEED_RECEIVES,
	FEED_STAMPS,
	FEED_USES,
};

/* What a worker needs in order to make and connect the queue pairs: it cannot look at the rest. */
struct wiring {
	struct ibv_pd *pd;
	struct ibv_qp_cap capacity;
	struct ibv_qp_attr attributes;
	__be16 partition_key;
	bool sending; /* in RTS, not only RTR */
	bool staged;
	struct nic_blob remote; /* its id is 0 until the queue pairs are to be connected */
	uint32_t ece;
	int error;
};

/* Few enough that a whole queue of such requests fits in a quarter of the PSNs. */
#define DIRECT_PACKETS 64
#define NOTHING UINT64_MAX
/* The most requests in one post to the NIC. */
#define CHAIN 16
/* Larger requests are always signaled, so that a long queue shows its progress. */
#define SIGNALED_SIZE (4 * KIB)

enum fence_step {
	FENCE_UNBEGUN,
	FENCE_PREVIEW, /* of the PSN, on a NIC that forgets */
	FENCE_HALT,
	FENCE_FLUSH,
	FENCE_TALLY,
	FENCE_RECEIPTS, /* the NIC has no more to say */
};

struct verbs_channel {
	struct channel channel;
	struct ibv_qp *lanes[LANE_COUNT];
	/* Nothing waits for its completions, so they go straight to the client. */
	bool direct;
	uint8_t mtu_shift;
	uint32_t psn;			     /* of the next request */
	uint64_t last_posted, last_reaped;   /* of whole requests */
	uint32_t issued[OPERATION_READ + 1]; /* likewise */

	struct verbs_rail *rail;
	struct nic *nic;	 /* NULL once the queue pairs are destroyed */
	struct verbs_path *path; /* NULL once that is closed */
	struct list node, path_node;
	struct nic_blob own, remote;
	struct nic_domain *domain;
	struct nic_feed *feeds[FEED_USES];
	uint32_t reserved[FEED_USES];
	bool by_psn;
	bool always_staged; /* whatever memory its domain has */

	/* wire.c */
	struct job job;
	struct wiring wiring;
	struct ibv_ah_attr way;
	bool created, connected, wrecking, closed;

	bool started, issuing, fencing, fenced;
	enum cause fault;
	bool advance_due, fault_due, fence_due; /* events */
	struct task announce, push;
	bool impatient;
	struct tally tally; /* this responder's */
	struct token token;
	uint64_t receives_pushed;

	/* fence.c */
	uint64_t settled_at, nudge_at, fence_deadline;
	enum fence_step step;
	unsigned int markers_due;
	uint32_t psn_read, psn_at_halt;
	bool command_worked; /* it and @psn_read are the job's */
	bool marked[LANE_COUNT];
	bool fence_asked; /* by failover */
	bool halted, had_last_receive;
	bool halted_cleanly; /* with all polled that had arrived by @psn_at_halt */

	/* receipts.c */
	struct receipt *receipts; /* if the other end may need them */
	uint32_t receipt_mask;
	bool lacks_receipts;

	/* srq.c */
	struct nic_srq *srq; /* or NULL */
	struct list srq_node;
	struct outlet *outlet;
	uint64_t era; /* its shared queue's, at the start */

	/* bounce.c */
	struct ibv_mr *bounce;
	uint64_t bounced; /* of @receives_pushed */

	/* staged.c */
	struct framer framer;
	uint64_t staged_sends;
	uint32_t buffers_in_flight;

	/* post.c */
	enum lane lane;
	uint64_t replay_end;
	uint64_t refused;	   /* the request that the other end has refused, or NOTHING */
	uint64_t turned_away;	   /* or that its NIC's shared queue has had no receive for */
	struct ibv_mr *log_mr;	   /* for inline data that the NIC cannot take inline */
	uint32_t unregistered_key; /* of a region that this rail has refused, and the errno */
	int unregistered_error;
	uint32_t queries_due;
	uint32_t invalid_key; /* as the peer has said */
	bool errored;	      /* a send has failed */
	bool unsure_of_sends; /* a post has, so the last completion may never come */
	struct timer resend;
	uint64_t resend_interval;

	/* atomics.c */
	uint64_t answered_there; /* the other requester needs no answer below this */

	/* stall.c */
	uint64_t watched_reaped, reported_for, quiet_since;
	struct tally last_report;
};

/* A real work request's id: its channel, what it is, and the low bits of its number. */
enum work_kind {
	/* Posted alone, after a request that is signaled. Its id is just the channel. */
	WORK_NEXT,
	WORK_SEND,
	WORK_RECEIVE,
	WORK_STAMP,
	WORK_MARKER, /* a receive whose flush ends a fence */
	WORK_FRAMES, /* a staged channel's SEND */
	WORK_BOUNCE,
	WORK_SHARED, /* it has a shared queue and a slot in place of the channel and the number */
};

#define WORK_KIND_MASK 7
#define WORK_NUMBER_SHIFT 48

static inline uint64_t work_id(const struct verbs_channel *channel, enum work_kind kind,
			       uint64_t number)
{
	return (uintptr_t)channel | kind | number << WORK_NUMBER_SHIFT;
}

static inline void *work_object(uint64_t id)
{
	return (void *)(uintptr_t)(id & ((UINT64_C(1) << WORK_NUMBER_SHIFT) - 1 - WORK_KIND_MASK));
}

static inline uint64_t work_number(uint64_t id, const struct log *log)
{
	return log->answered + (uint16_t)((id >> WORK_NUMBER_SHIFT) - log->answered);
}

static inline struct verbs_rail *verbs_rail_of(const struct rail *rail)
{
	return container_of(rail, struct verbs_rail, rail);
}

static inline struct verbs_channel *verbs_channel_of(const struct channel *channel)
{
	return container_of(channel, struct verbs_channel, channel);
}

/* Count mode has no second witness, so it needs every completion, and a sure end to them. */
static inline bool nic_counts_soundly(const struct nic *nic)
{
	return nic->traits.keeps_successes && nic->traits.flushes;
}

static inline struct loop *loop_of(const struct nic *nic)
{
	return nic->rail->rail.loop;
}

/* Whether the client's local keys are the NIC's. */
static inline bool has_native_keys(const struct verbs_channel *channel)
{
	return channel->own.native && channel->nic->direct_keys;
}

static inline void channel_end_direct(struct verbs_channel *channel)
{
	if (channel->direct)
		channel->channel.endpoint->direct_size = 0;
	channel->direct = false;
}

/* To some NICs a length of 0 means 2 GiB. */
static inline bool none_is_empty(const struct segment *segments, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		if (!segments[i].length)
			return false;
	return true;
}

/* Either end may need it. It is settled once the channel is connected. */
static inline bool is_staged(const struct verbs_channel *channel)
{
	return channel->own.staged || channel->remote.staged;
}

/* At the other end, by what has been issued. */
static inline uint32_t receives_used(const struct verbs_channel *channel)
{
	return channel->issued[OPERATION_SEND] + channel->issued[OPERATION_SEND_IMMEDIATE] +
	       channel->issued[OPERATION_WRITE_IMMEDIATE];
}

static inline bool sends_in_flight(const struct verbs_channel *channel)
{
	return channel->last_posted != channel->last_reaped || channel->buffers_in_flight;
}

/* Whether @packets more may follow those that are in flight, of which there are some. */
static inline bool psns_suffice(const struct verbs_channel *channel, uint32_t packets)
{
	const struct log *log = &channel->channel.endpoint->log;

	return channel->psn - log_at(log, log->answered)->mark + packets <= PSN_WINDOW / 2;
}

/* A READ's success is not inferred: running it again could see what a FENCE held back. */
static inline unsigned int forced_signal(const struct request *request)
{
	bool forced = request->operation == OPERATION_READ || request->length > SIGNALED_SIZE;

	return forced ? IBV_SEND_SIGNALED : 0;
}

/* Of a wait, each time that it has proved too short. */
#define MOST_DOUBLINGS 6

/* Where only whole messages show, they may crawl: a thousand queue pairs can share one link. */
static inline uint64_t longest_transfer(uint32_t length)
{
	return length / (8 * KIB) * MILLISECOND;
}

/* rail.c */
/* Has the port's state looked at, from the loop. */
void rail_review_soon(struct verbs_rail *rail);
void rail_lose_nic(struct verbs_rail *rail);
/* Enters @object in @table under a new id, and returns it; or 0 if memory ran out. */
uint32_t rail_name(struct verbs_rail *rail, struct table *table, void *object);

/* nic.c */
/* Takes @context over. Returns NULL with errno set. */
struct nic *nic_create(struct verbs_rail *rail, struct ibv_context *context);
/* Ends all that uses the device, and drops the rail's reference. */
void nic_retire(struct nic *nic);
/* Nothing more is expected of it, and the operator is told @why. */
void nic_give_up(struct nic *nic, const char *why);
void nic_put(struct nic *nic);
/* Handles one asynchronous event, if there is one. Returns 0 or an errno. */
int nic_take_event(struct nic *nic);
/* How to reach @remote from this port. */
struct ibv_ah_attr nic_way_to(const struct nic *nic, const struct nic_address *remote,
			      struct traffic_class traffic);

/* gid.c: returns whether any of the @count entries will do. */
bool gid_choose(const struct ibv_gid_entry *entries, size_t count, unsigned int port,
		const struct gid_rule *rule, struct ibv_gid_entry *chosen);
/* Of the process's own. @chosen comes in as the one in use, or zeroed. */
bool gid_find(struct ibv_context *context, const struct rdma_port *port,
	      const struct gid_rule *rule, struct ibv_gid_entry *chosen);

/* probe.c: finds the NIC's traits, now or later. */
void probe_start(struct nic *nic);

/* datagram.c */
/* Returns 0 or an errno. */
int datagrams_start(struct nic *nic, uint32_t *qp_number);
void datagrams_stop(struct nic *nic);
void datagrams_receive(struct nic *nic);
void datagrams_reap(struct nic *nic);
/* Fills in the path's part. It may be lost, here or on the way. */
void datagram_send(struct verbs_path *path, struct datagram *datagram);

/* path.c */
struct rail_path *verbs_open_path(struct rail *base, const struct path_plan *plan);
void verbs_close_path(struct rail_path *base);
enum motion verbs_watch_path(struct rail_path *base);
void verbs_send_control(struct rail_path *base, const struct message *message);
bool verbs_path_idle(struct rail_path *base);
const char *verbs_path_mode(const struct rail_path *base);
void paths_receive(struct verbs_rail *rail, const struct datagram *datagram);
void route_put(struct nic_route *route);

/* keys.c */
bool verbs_takes_dmabufs(struct rail *base);
int verbs_register_region(struct rail *base, struct region *region);
void verbs_attach_region(struct rail *base, struct region *region);
void verbs_detach_region(struct rail *base, struct region *region);
void verbs_detach_domain(struct rail *base, struct domain *domain);
void keys_retire(struct nic *nic);
/* The real domain for @domain, with a reference; or NULL. */
struct nic_domain *domain_get(struct nic *nic, struct domain *domain);
struct ibv_pd *domain_pd(const struct nic_domain *domain);
void domain_put(struct nic_domain *domain);
bool domain_needs_staging(const struct nic_domain *domain);
/* Makes what the NIC has written to the domain's devices visible on them. */
void domain_flush(const struct nic_domain *domain);

enum lookup {
	KEY_FOUND,
	KEY_INVALID,
	KEY_AWAITED,
};

enum lookup key_look_up(struct verbs_channel *channel, uint32_t key, const struct ibv_mr **mr);
enum lookup key_local(struct verbs_channel *channel, uint32_t key, uint32_t *real);

/* remote_keys.c */
enum lookup key_remote(struct verbs_channel *channel, uint32_t key, uint32_t *real);
void key_queried(struct verbs_channel *channel, const struct datagram *query);
void key_learnt(struct verbs_channel *channel, const struct datagram *answer);
/* @region is leaving the rail. */
void key_withdraw(struct verbs_rail *rail, const struct region *region);
void keys_forget(struct verbs_path *path, const struct datagram *withdrawal);
void keys_forgotten(struct verbs_path *path, const struct datagram *confirmation);
void keys_close_path(struct verbs_path *path);

/* feed.c */
/* One with room for @needed more completions, and for @spare beside them if it can; or NULL. */
struct nic_feed *feed_get(struct nic *nic, struct completion_queue *queue, uint32_t needed,
			  uint32_t spare);
void feed_put(struct nic_feed *feed, uint32_t reserved);
void feed_activate(struct nic_feed *feed, bool active);
bool feeds_reserve(struct verbs_channel *channel);
void feeds_release(struct verbs_channel *channel);
void feeds_activate(struct verbs_channel *channel, bool active);
void feeds_set_impatient(struct verbs_channel *channel, bool impatient);
void feeds_drain(struct verbs_channel *channel);
void feed_drain(struct nic_feed *feed);
void feed_notified(struct nic_feed *feed);

/* completions.c */
void receive_succeeded(struct verbs_channel *channel, struct ibv_wc *wc);
/* A feed's operations. */
void completions_drain(struct feed *base);
int completions_poll(struct feed *base, int count, struct ibv_wc *wc);

/* wire.c */
/* Starts whatever a worker should do next for the channel. */
void wire_pump(struct verbs_channel *channel);
/* If requests wait at either end, that goes ahead of what is done for idle queue pairs. */
void wire_hasten(struct channel *base);
/* Brings the queue pairs of a started channel in line with the endpoint's attributes. */
bool wire_update(struct verbs_channel *channel);
/* For a queue pair of Tandem's own, which has yet to fill in its number. */
struct wiring wiring_to_itself(const struct nic *nic, struct ibv_pd *pd);
/* Returns 0 or an errno, and may block. */
int wire_connect(struct ibv_qp *qp, const struct wiring *wiring, enum lane lane);

/* channel.c */
struct channel *verbs_open_channel(struct rail_path *base, struct endpoint *endpoint);
bool verbs_name_channel(struct channel *base, struct blob *blob);
bool verbs_connect_channel(struct channel *base, const struct blob *remote);
void verbs_start_channel(struct channel *base, struct position resume);
void verbs_resume_channel(struct channel *base);
void verbs_update_channel(struct channel *base);
void verbs_close_channel(struct channel *base);
void channel_fail(struct verbs_channel *channel, enum cause cause);
void channel_announce(struct verbs_channel *channel);
/* Its NIC is gone. */
void channel_abandon(struct verbs_channel *channel);
void channel_receive(struct verbs_channel *channel, const struct datagram *datagram);
void channel_send(struct verbs_channel *channel, struct datagram *datagram);
/* What was just sent is sent again, unless an answer comes. */
void channel_await_answer(struct verbs_channel *channel);
void channel_answered(struct verbs_channel *channel);

/* fence.c */
/* Both return whether the NIC has done it. */
bool qp_stop(struct ibv_qp *qp);
bool qp_read_psn(struct ibv_qp *qp, uint32_t *psn);
/* From now on the NIC executes nothing for the channel. A fence follows later. */
void channel_halt(struct verbs_channel *channel);
/* Fails it, and fences it without waiting for the peer to agree. */
void channel_withdraw(struct verbs_channel *channel, enum cause cause);
void fence_proceed(struct verbs_channel *channel, bool wait);
bool verbs_fence_channel(struct channel *base, struct token *token, bool wait);
bool verbs_locate(struct channel *base, const struct token *token, struct position *position);

/* Brings all of the responder's counters but the PSN up to date. */
void tally_update(struct verbs_channel *channel);
bool tally_locate(const struct verbs_channel *channel, const struct tally *tally,
		  struct position *position);

/* receipts.c */
/* Returns false if memory ran out. */
bool receipts_create(struct verbs_channel *channel);
/* For a whole request that is about to be counted as issued. */
void receipt_keep(struct verbs_channel *channel, const struct ibv_send_wr *wr, uint32_t size);
/* How many receives a responder has used, if it is at @position. */
uint32_t receives_executed(const struct verbs_channel *channel, struct position position);
/* Fails the queue pair, aloud, if nobody is left to answer. */
void receipts_ask(struct verbs_channel *channel);
void verbs_hear_peer(struct channel *base, const struct blob *blob);

/* post.c */
/* What was issued and never taken is, to the peer, like what was lost on the way. */
void post_failed(struct verbs_channel *channel);
void verbs_push_sends(struct channel *base);
void verbs_push_receives(struct channel *base);
/* Fills in the segments of @wr, in @list. Returns false if the receive cannot go now. */
bool describe_receive(struct verbs_channel *channel, const struct receive *receive,
		      struct ibv_recv_wr *wr, struct ibv_sge *list);
/* An empty receive of Tandem's own. Returns whether the NIC took it. */
bool post_empty_receive(struct verbs_channel *channel, enum lane lane, enum work_kind kind);

/* bounce.c */
bool bounce_create(struct verbs_channel *channel);
/* The queue pair is fenced. */
void bounce_destroy(struct verbs_channel *channel);
void bounce_refill(struct verbs_channel *channel);
uint8_t *bounce_incoming(const struct verbs_channel *channel, uint64_t number);
uint8_t *bounce_outgoing(const struct verbs_channel *channel, uint64_t number);

/* staged.c */
bool staging_is_needed(const struct verbs_channel *channel);
void staged_start(struct verbs_channel *channel, struct position resume);
void staged_push(struct verbs_channel *channel);
/* Takes the frames in the oldest buffer, which has @size bytes. */
void staged_receive(struct verbs_channel *channel, uint32_t size);
/* Its domain needs staging. From now on the NIC takes no request for the channel, unless it is
 * staged. */
void staged_demand(struct verbs_channel *channel);

/* atomics.c */
bool atomic_issue(struct verbs_channel *channel);
void atomics_resend(struct verbs_channel *channel);
void atomic_execute(struct verbs_channel *channel, const struct datagram *datagram);
void atomic_answered(struct verbs_channel *channel, const struct datagram *datagram);

/* stall.c */
void stall_watch(struct verbs_channel *channel, uint64_t now);
void stall_queried(struct verbs_channel *channel);
void stall_reported(struct verbs_channel *channel, const struct datagram *datagram);
