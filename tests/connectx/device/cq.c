/* Completion queues: writing entries, and events. */
#include <rdma/mlx5-abi.h>
#include <string.h>
#include <unistd.h>

#include "tests/connectx/device/nic.h"

#define CONSUMER_RECORD 0
#define ARMING_RECORD 1
#define INDEX_MASK 0xffffff
#define SEQUENCE_SHIFT 28
/* The hardware leaves this in the arming record, which no arming looks like. */
#define ARMING_SEEN UINT32_MAX

static void release(struct object *object)
{
	bell_forget(&((struct cq *)object)->bell);
}

static struct channel *channel_at(const struct context *context, int fd)
{
	struct channel *channel;

	list_for_each(channel, &nic.channels, node)
		if (channel->client_fd == fd && channel->object.context == context)
			return channel;
	return NULL;
}

int create_cq(struct command *command)
{
	const struct ib_uverbs_create_cq *request = command->in;
	const struct mlx5_ib_create_cq *memory = command->driver_in;
	struct channel *channel = request->comp_channel < 0 ?
					  NULL :
					  channel_at(command->context, request->comp_channel);
	struct ib_uverbs_create_cq_resp *result = command->out;
	struct cq *cq;

	if (request->cqe >= 1 << 22 || (request->comp_channel >= 0 && !channel) ||
	    request->comp_vector >= (uint32_t)sysconf(_SC_NPROCESSORS_CONF))
		return EINVAL;
	cq = object_create(command->context, KIND_CQ, sizeof(*cq));
	if (!cq)
		return ENOMEM;
	cq->object.element = request->user_handle;
	cq->object.release = release;
	cq->entries = (uint8_t *)memory->buf_addr;
	cq->doorbells = (void *)memory->db_addr;
	cq->doorbells[ARMING_RECORD] = ARMING_SEEN;
	cq->size = round_up_to_power_of_two(request->cqe + 1);
	cq->stride = memory->cqe_size;
	cq->channel = channel;
	object_use(&cq->object, (struct object *)channel);
	if (channel &&
	    !bell_watch(&cq->bell, &cq->doorbells[ARMING_RECORD], &nic.busy_cqs, &cq->node)) {
		object_destroy(command->context, KIND_CQ, cq->object.handle);
		return ENOMEM;
	}
	result->cq_handle = cq->object.handle;
	result->cqe = cq->size - 1;
	((struct mlx5_ib_create_cq_resp *)command->driver_out)->cqn = cq->object.handle;
	return 0;
}

int destroy_cq(struct command *command)
{
	const struct ib_uverbs_destroy_cq *request = command->in;
	struct cq *cq = object_find(command->context, KIND_CQ, request->cq_handle);
	struct ib_uverbs_destroy_cq_resp *result = command->out;

	if (cq && !cq->object.users) {
		result->async_events_reported = object_silence(&cq->object);
		result->comp_events_reported = cq->events;
		if (cq->events)
			result->comp_events_reported -=
				events_withdraw(&cq->channel->events, cq->object.element);
	}
	return object_destroy(command->context, KIND_CQ, request->cq_handle);
}

static struct mlx5_cqe64 *entry_at(const struct cq *cq, uint32_t index)
{
	return (struct mlx5_cqe64 *)(cq->entries + ((index & (cq->size - 1)) + 1) * cq->stride) - 1;
}

/* How many entries there are from @index on, of which the library keeps only the low bits. */
static uint32_t since(const struct cq *cq, uint32_t index)
{
	return (cq->produced - index) & INDEX_MASK;
}

uint32_t cq_unpolled(const struct cq *cq)
{
	return since(cq, read_doorbell(&cq->doorbells[CONSUMER_RECORD]));
}

/* Pairs with the library's barrier after it has read the owner's bit. */
static void hand_over(struct mlx5_cqe64 *entry, uint8_t last_byte)
{
	__atomic_store_n(&entry->op_own, last_byte, __ATOMIC_RELEASE);
}

/* Its queue pairs fail at their next turn. */
static void overrun(struct cq *cq)
{
	struct object *object;

	cq->overrun = true;
	object_raise(&cq->object, IBV_EVENT_CQ_ERR);
	list_for_each(object, &cq->object.context->objects, node)
		if (object->kind == KIND_QP)
			qp_wake((struct qp *)object);
}

void cq_add(struct cq *cq, const struct qp *qp, struct mlx5_cqe64 entry, const void *payload,
	    bool solicited)
{
	struct mlx5_cqe64 *place = entry_at(cq, cq->produced);

	if (!cq->overrun && cq_unpolled(cq) >= cq->size)
		overrun(cq);
	if (cq->overrun)
		return;
	entry.srqn_uidx = htobe32(qp->user_index);
	entry.sop_drop_qpn |= htobe32(qp->number);
	if (payload) {
		memcpy(&entry, payload, be32toh(entry.byte_cnt));
		entry.op_own |= MLX5_INLINE_SCATTER_32;
	}
	memcpy(place, &entry, offsetof(struct mlx5_cqe64, op_own));
	hand_over(place, entry.op_own | !!(cq->produced & cq->size));
	cq->produced++;
	if (solicited)
		cq->solicited = cq->produced;
	if (cq->channel)
		bell_ring(&cq->bell);
	atomic_fetch_add_explicit(&device_of(qp)->shared->completions, 1, memory_order_relaxed);
}

void cq_add_error(struct cq *cq, const struct qp *qp, uint8_t opcode, uint16_t index,
		  uint8_t syndrome)
{
	union {
		struct mlx5_err_cqe error;
		struct mlx5_cqe64 entry;
	} both = { .error = { .syndrome = syndrome,
			      .wqe_counter = htobe16(index),
			      .op_own = opcode << 4 } };

	cq_add(cq, qp, both.entry, NULL, true);
}

void cq_spoil_receives(struct cq *cq, const struct qp *qp)
{
	for (uint32_t index = cq->produced - cq_unpolled(cq); index != cq->produced; index++) {
		struct mlx5_cqe64 *entry = entry_at(cq, index);
		uint8_t opcode = mlx5dv_get_cqe_opcode(entry);

		if ((be32toh(entry->sop_drop_qpn) & INDEX_MASK) != qp->number ||
		    opcode < MLX5_CQE_RESP_WR_IMM || opcode > MLX5_CQE_RESP_SEND_INV)
			continue;
		((struct mlx5_err_cqe *)entry)->syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
		hand_over(entry, MLX5_CQE_RESP_ERR << 4 | mlx5dv_get_cqe_owner(entry));
		device_of(qp)->shared->successes_lost++;
	}
}

/*
 * An arming says how far the library has polled, and fires at once for what is beyond. It counts
 * only if the library has read every earlier event.
 */
void cq_notify(struct cq *cq)
{
	uint32_t waiting;

	if (atomic_load_explicit(&cq->doorbells[ARMING_RECORD], memory_order_relaxed) !=
	    ARMING_SEEN) {
		uint32_t arming =
			be32toh(atomic_exchange(&cq->doorbells[ARMING_RECORD], ARMING_SEEN));

		if (arming >> SEQUENCE_SHIFT == cq->events % 4) {
			/* A later one does not narrow it to solicited entries. */
			cq->arming = cq->armed && !(cq->arming & MLX5_CQ_DB_REQ_NOT_SOL) ?
					     cq->arming :
					     arming;
			cq->armed = true;
		}
	}
	waiting = cq->armed ? since(cq, cq->arming) : 0;
	if (!waiting ||
	    (cq->arming & MLX5_CQ_DB_REQ_NOT_SOL && cq->produced - cq->solicited >= waiting))
		return;
	cq->armed = false;
	cq->events++;
	event_post(&cq->channel->events, cq->object.element, 0);
}
