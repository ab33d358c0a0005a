#include "bench/nic/shapes.h"

#define USUAL_MESSAGES 64
/* NCCL signals a clear-to-send once in each turn of its ring. */
#define NCCL_SLOTS 256
#define UCX_MODERATION 64
#define UCX_SEGMENT 8256

#define PART(...)                                                                   \
	{                                                                           \
		sizeof((struct request[]){ __VA_ARGS__ }) / sizeof(struct request), \
		{                                                                   \
			__VA_ARGS__                                                 \
		}                                                                   \
	}
#define REQUEST(opcode, length, segments, signal_every, flags)         \
	{                                                              \
		IBV_WR_##opcode, length, segments, signal_every, flags \
	}

#define WRITE(length, signal_every) REQUEST(RDMA_WRITE, length, 1, signal_every, 0)
#define INLINE_WRITE REQUEST(RDMA_WRITE, 8, 1, 1, IBV_SEND_INLINE)
#define SEND(length) REQUEST(SEND, length, 1, 1, 0)
#define READ(length) REQUEST(RDMA_READ, length, 1, 1, 0)
#define EIGHT_WRITES(signal_every)                                                   \
	PART(WRITE(8, signal_every), WRITE(8, signal_every), WRITE(8, signal_every), \
	     WRITE(8, signal_every), WRITE(8, signal_every), WRITE(8, signal_every), \
	     WRITE(8, signal_every), WRITE(8, 1))

/* From ncclIbMultiSend() and ncclIbPostFifo(), with adaptive routing on. */
#define NCCL_SMALL PART(REQUEST(RDMA_WRITE_WITH_IMM, 4 * KIB, 1, 1, 0))
#define NCCL_LARGE PART(WRITE(LARGE, 0), REQUEST(RDMA_WRITE_WITH_IMM, 0, 0, 1, 0))
#define NCCL_CLEAR_TO_SEND(signal_every) PART(WRITE(64, signal_every))
#define NCCL .client = CLIENT_NCCL, .listed = true

/* From uct_rc_verbs_ep_am_short() and _am_bcopy(). A rendezvous is an offer, a READ and a notice.
 */
#define UCX_SHORT REQUEST(SEND, 18, 2, UCX_MODERATION, IBV_SEND_INLINE | IBV_SEND_SOLICITED)
#define UCX_COPIED(length) REQUEST(SEND, length, 1, UCX_MODERATION, IBV_SEND_SOLICITED)
#define UCX .client = CLIENT_UCX, .shared = true, .listed_receives = true

const struct shape shapes[] = {
	{ "lone", .near = PART(WRITE(8, 1)) },
	{ "listed", .near = EIGHT_WRITES(0), .listed = true },
	{ "listed-signaled", .near = EIGHT_WRITES(1), .listed = true },
	{ "inline", .near = PART(INLINE_WRITE) },
	{ "empty", .near = PART(REQUEST(RDMA_WRITE, 0, 0, 1, 0)) },
	{ "scattered", .near = PART(REQUEST(RDMA_WRITE, 256, 4, 1, 0)) },
	{ "large", .near = PART(WRITE(LARGE, 1)), .messages = 4 },
	{ "unsignaled", .near = PART(WRITE(8, 128)), .burst = 128, .messages = 128 },
	{ "read", .near = PART(READ(64)) },
	{ "send", .near = PART(SEND(64)) },
	{ "wr", .near = PART(WRITE(8, 1)), .extended = true },
	{ "wr-inline", .near = PART(INLINE_WRITE), .extended = true },
	{ "wr-listed", .near = EIGHT_WRITES(0), .extended = true, .listed = true },
	{ "receive", .far = PART(SEND(64)) },
	{ "receive-listed", .far = PART(SEND(64)), .listed_receives = true, .burst = RECEIVE_LIST },
	{ "shared", .far = PART(SEND(64)), .shared = true },
	{ "shared-listed", .far = PART(SEND(64)), .shared = true, .listed_receives = true,
	  .burst = RECEIVE_LIST },
	{ "rested", .near = PART(WRITE(8, 1)), .messages = 1, .rests = true },
	{ "atomic", .near = PART(REQUEST(ATOMIC_FETCH_AND_ADD, 8, 1, 1, 0)) },
	{ "poll", .near = PART(WRITE(8, 1)), .only_polls = true },

	{ "nccl-send-small", .near = NCCL_SMALL, .far = NCCL_CLEAR_TO_SEND(NCCL_SLOTS), NCCL },
	{ "nccl-send-large", .near = NCCL_LARGE, .far = NCCL_CLEAR_TO_SEND(NCCL_SLOTS), NCCL,
	  .messages = 4 },
	{ "nccl-receive-small", .near = NCCL_CLEAR_TO_SEND(NCCL_SLOTS), .far = NCCL_SMALL, NCCL,
	  .messages = NCCL_SLOTS },
	{ "nccl-receive-large", .near = NCCL_CLEAR_TO_SEND(NCCL_SLOTS), .far = NCCL_LARGE, NCCL,
	  .messages = 4 },

	{ "ucx-tag-lat", .near = PART(UCX_SHORT), .far = PART(UCX_SHORT), UCX },
	{ "ucx-tag-send-small", .near = PART(UCX_SHORT), UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-receive-small", .far = PART(UCX_SHORT), UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-send-8k", .near = PART(UCX_COPIED(UCX_SEGMENT)), UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-receive-8k", .far = PART(UCX_COPIED(UCX_SEGMENT)), UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-receive-large", .near = PART(READ(LARGE), UCX_SHORT),
	  .far = PART(UCX_COPIED(64)), UCX, .messages = RECEIVE_LIST },
	{ "ucx-put-small", .near = PART(INLINE_WRITE), UCX, .burst = RECEIVE_LIST },
	{ "ucx-put-large", .near = PART(WRITE(LARGE, 1)), UCX, .messages = 4 },
	{ 0 },
};

unsigned int shape_messages(const struct shape *shape)
{
	return shape->messages ?: USUAL_MESSAGES;
}

unsigned int part_receives(const struct part *part)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < part->count; i++)
		count += part->requests[i].opcode == IBV_WR_SEND ||
			 part->requests[i].opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	return count;
}

unsigned int shape_requests(const struct shape *shape)
{
	return shape_messages(shape) * (shape->near.count + part_receives(&shape->far));
}
