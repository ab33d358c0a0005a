#include "bench/nic/shapes.h"

#define USUAL_MESSAGES 64
/* NCCL signals a clear-to-send once in each turn of its ring. */
#define NCCL_SLOTS 256
#define UCX_MODERATION 64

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

/* What ucx_perftest posts over rc_verbs. A large message is an offer, a READ and a notice. */
#define UCX_INLINE(length) \
	REQUEST(SEND, length, 2, UCX_MODERATION, IBV_SEND_INLINE | IBV_SEND_SOLICITED)
#define UCX_SMALL PART(UCX_INLINE(18))
#define UCX_1K PART(REQUEST(SEND, 1033, 1, UCX_MODERATION, IBV_SEND_SOLICITED))
#define UCX_8K PART(REQUEST(SEND, 8202, 2, 1, IBV_SEND_SOLICITED))
#define UCX_OFFER PART(UCX_INLINE(60))
#define UCX_FETCH PART(READ(LARGE), UCX_INLINE(18))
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

	{ "ucx-tag-lat", .near = UCX_SMALL, .far = UCX_SMALL, UCX },
	{ "ucx-tag-send-small", .near = UCX_SMALL, UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-send-1k", .near = UCX_1K, UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-send-8k", .near = UCX_8K, UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-send-large", .near = UCX_OFFER, .far = UCX_FETCH, UCX,
	  .messages = RECEIVE_LIST },
	{ "ucx-tag-receive-small", .far = UCX_SMALL, UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-receive-8k", .far = UCX_8K, UCX, .burst = RECEIVE_LIST },
	{ "ucx-tag-receive-large", .near = UCX_FETCH, .far = UCX_OFFER, UCX,
	  .messages = RECEIVE_LIST },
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
