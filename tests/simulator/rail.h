/* Channels, and the two kinds of rail that carry them. */
#pragma once

#include "tests/simulator/nic.h"
#include "tests/simulator/process.h"

#define RNR_DELAY (200 * MICROSECOND)

/* What a packet rail's software keeps for a channel. */
struct driver {
	enum lane_number lane;
	uint32_t psn, receives_used, stamps_sent;
	uint64_t effects_end; /* follows the last SEND or WRITE that the NIC was given */
	bool refused;

	uint64_t answered_there;
	uint64_t resend_interval;
	bool resend_due;
};

/* Work in the background, for which failover/ has to wait. */
enum wiring {
	WIRING_NOT_BEGUN,
	WIRING_UNDER_WAY,
	WIRING_DONE,
};

struct channel {
	struct queue_pair *pair;
	struct channel *remote;
	const struct link *link;
	int path, side;
	uint32_t index;
	uint64_t generation;
	bool started, issuing, fencing, fenced, closed;
	bool awake;
	enum wiring creation, connection;
	enum cause fault;
	bool vanished;
	uint64_t hold_until; /* after an RNR */

	union {
		struct {
			struct frame answers[MAX_ANSWERS_DUE];
			unsigned int answers_queued, answers_sent;
			bool acknowledgement_due;
		} stream;
		struct {
			struct nic nic;
			struct driver driver;
		};
	};
};

struct rail {
	/* Whether control messages arrive in order or not at all, and closing is noticed. */
	bool reliable;
	uint64_t longest_fence, longest_wiring;
	void (*open)(struct channel *channel);
	void (*start)(struct channel *channel);
	void (*resume)(struct channel *channel);
	/* Sends one frame. Returns false if there is nothing to send. */
	bool (*transmit)(struct channel *channel);
	void (*receive)(const struct event *event);
	void (*make_token)(const struct channel *channel, struct token *token);
	bool (*locate)(struct channel *channel, const struct token *token,
		       struct position *position);
};

extern const struct rail stream_rail, packet_rail;

/* The actions of failover.h. */
struct channel *channel_open(struct connection *connection, int path);
bool channel_name(struct connection *connection, struct channel *channel, struct blob *blob);
bool channel_connect(struct connection *connection, struct channel *channel,
		     const struct blob *remote);
void channel_start(struct connection *connection, struct channel *channel, struct position resume);
void channel_resume(struct connection *connection, struct channel *channel);
bool channel_fence(struct connection *connection, struct channel *channel, struct token *token);
bool channel_locate(struct connection *connection, struct channel *channel,
		    const struct token *token, struct position *position);
void channel_close(struct connection *connection, struct channel *channel);
/* The token as it is now, with no fence. Only the mutant without a fence calls it. */
bool channel_peek(struct connection *connection, struct channel *channel, struct token *token);

/* A packet rail's channel stops working, which its software soon finds and puts down to @cause. */
void channel_break(struct channel *channel, enum cause cause);
/* The NIC under one side's @rail is gone, with its queue pairs and their counters. */
void channels_vanish(int side, int rail);

void channels_check_closed(const struct queue_pair *pair);
void channels_free(void);

/* The channel may have something to send. */
void channel_wake(struct channel *channel);
struct event *channel_send(struct channel *channel, const struct frame *frame);
struct event *channel_send_late(struct channel *channel, const struct frame *frame, uint64_t delay);
/* Whether a frame that has reached @channel is looked at. */
bool channel_hears(struct channel *channel);
/* Whether the channel may still use its queue pair's log. */
bool channel_has_log(const struct channel *channel);
/* Takes at most @most bytes of the next request from the log. Returns false if there is none. */
bool channel_issue(struct channel *channel, uint32_t most, struct frame *frame);
/* Asks the responder's client. If it says no, so does the channel, and *@error says why. */
bool channel_accepts(struct channel *channel, const struct frame *frame, uint32_t *error);
/* The requester's side of an RNR. Returns the error with which it gives up, or 0. */
uint32_t channel_not_ready(struct channel *channel, const struct frame *refusal);
/* The result of an atomic that was executed before. */
uint64_t channel_recall(struct channel *channel, const struct frame *frame);

/* Sends the log's next request, an atomic, on a packet rail. Returns false if it cannot go now. */
bool atomic_issue(struct channel *channel);
