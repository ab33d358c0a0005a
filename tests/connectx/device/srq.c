/* Shared receive queues. Their WQEs are a linked list, which the library mends as they complete. */
#include <rdma/mlx5-abi.h>

#include "tests/connectx/device/nic.h"

int create_srq(struct command *command)
{
	const struct ib_uverbs_create_srq *request = command->in;
	const struct mlx5_ib_create_srq *memory = command->driver_in;
	struct object *domain = object_find(command->context, KIND_DOMAIN, request->pd_handle);
	struct srq *srq = domain ? object_create(command->context, KIND_SRQ, sizeof(*srq)) : NULL;
	struct ib_uverbs_create_srq_resp *result = command->out;

	if (!srq)
		return domain ? ENOMEM : EINVAL;
	object_use(&srq->object, domain);
	srq->object.element = request->user_handle;
	srq->domain = domain;
	srq->entries = (uint8_t *)memory->buf_addr;
	srq->doorbell = (void *)memory->db_addr;
	srq->size = round_up_to_power_of_two(request->max_wr + 1);
	srq->max_segments = request->max_sge;
	srq->stride = round_up_to_power_of_two((1 + MAX(request->max_sge, 1)) *
					       sizeof(struct mlx5_wqe_data_seg));
	result->srq_handle = srq->object.handle;
	result->max_wr = srq->size - 1;
	result->max_sge = srq->max_segments;
	((struct mlx5_ib_create_srq_resp *)command->driver_out)->srqn = srq->object.handle;
	return 0;
}

int modify_srq(struct command *command)
{
	const struct ib_uverbs_modify_srq *request = command->in;
	struct srq *srq = object_find(command->context, KIND_SRQ, request->srq_handle);

	if (!srq || request->attr_mask & ~IBV_SRQ_LIMIT || request->srq_limit >= srq->size)
		return EINVAL;
	if (request->attr_mask)
		srq->limit = request->srq_limit;
	return 0;
}

int query_srq(struct command *command)
{
	const struct ib_uverbs_query_srq *request = command->in;
	struct srq *srq = object_find(command->context, KIND_SRQ, request->srq_handle);

	if (!srq)
		return EINVAL;
	*(struct ib_uverbs_query_srq_resp *)command->out = (struct ib_uverbs_query_srq_resp){
		.max_wr = srq->size - 1, .max_sge = srq->max_segments, .srq_limit = srq->limit
	};
	return 0;
}

int destroy_srq(struct command *command)
{
	const struct ib_uverbs_destroy_srq *request = command->in;
	struct srq *srq = object_find(command->context, KIND_SRQ, request->srq_handle);
	struct ib_uverbs_destroy_srq_resp *result = command->out;

	if (srq && !srq->object.users)
		result->events_reported = object_silence(&srq->object);
	return object_destroy(command->context, KIND_SRQ, request->srq_handle);
}

bool srq_take(struct srq *srq, uint16_t *index, struct scatter_list *list)
{
	const struct mlx5_wqe_srq_next_seg *link = (void *)(srq->entries + srq->head * srq->stride);
	uint16_t left = read_doorbell(srq->doorbell) - srq->taken;

	if (!left)
		return false;
	*index = srq->head;
	wqe_read_receive((const uint8_t *)(link + 1), srq->stride - sizeof(*link), list);
	srq->head = be16toh(link->next_wqe_index) & (srq->size - 1);
	srq->taken++;
	if (left <= srq->limit) {
		srq->limit = 0;
		object_raise(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return true;
}
