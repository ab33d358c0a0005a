/* Reading mlx5's work queue entries. */
#include <string.h>

#include "tests/connectx/device/nic.h"

#define UNIT 16
#define UNITS_MASK 0x3f

/* A length of 0 means 2 GiB. */
static void add_segment(struct scatter_list *list, const struct mlx5_wqe_data_seg *data)
{
	struct segment segment = { be64toh(data->addr), be32toh(data->byte_count) ?: 2 * GIB,
				   be32toh(data->lkey) };

	list->segments[list->count++] = segment;
	list->length += segment.length;
}

void wqe_read_receive(const uint8_t *bytes, uint32_t size, struct scatter_list *list)
{
	const struct mlx5_wqe_data_seg *data = (const void *)bytes;

	list->count = list->length = 0;
	for (; size >= UNIT && data->lkey != htobe32(MLX5_INVALID_LKEY); size -= UNIT)
		add_segment(list, data++);
}

static bool is_offered(enum ibv_qp_type type, uint8_t opcode)
{
	switch (opcode) {
	case MLX5_OPCODE_SEND:
	case MLX5_OPCODE_SEND_IMM:
		return true;
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		return type != IBV_QPT_UD;
	case MLX5_OPCODE_RDMA_READ:
	case MLX5_OPCODE_ATOMIC_CS:
	case MLX5_OPCODE_ATOMIC_FA:
		return type == IBV_QPT_RC;
	default:
		return false;
	}
}

/* Returns where the payload's segments start. */
static const uint8_t *read_target(const struct qp *qp, struct work *work, const uint8_t *at)
{
	const struct mlx5_wqe_raddr_seg *remote = (const void *)at;
	const struct mlx5_wqe_atomic_seg *atomic = (const void *)(remote + 1);

	if (qp->type == IBV_QPT_UD) {
		memcpy(&work->way, at, sizeof(work->way));
		return at + sizeof(work->way);
	}
	if (work->opcode == MLX5_OPCODE_SEND || work->opcode == MLX5_OPCODE_SEND_IMM)
		return at;
	work->remote_address = be64toh(remote->raddr);
	work->remote_key = be32toh(remote->rkey);
	if (work->opcode != MLX5_OPCODE_ATOMIC_CS && work->opcode != MLX5_OPCODE_ATOMIC_FA)
		return (const uint8_t *)atomic;
	work->operands[0] = be64toh(atomic->swap_add);
	work->operands[1] = be64toh(atomic->compare);
	return (const uint8_t *)(atomic + 1);
}

static bool read_payload(struct work *work, const uint8_t *at, const uint8_t *end)
{
	for (; at < end; at += UNIT) {
		uint32_t count = be32toh(*(const __be32 *)at);

		if (count & MLX5_INLINE_SEG) {
			work->inline_bytes = at + sizeof(count);
			work->list.length = count & ~MLX5_INLINE_SEG;
			return !work->list.count && work->inline_bytes + work->list.length <= end;
		}
		if (work->list.count == ARRAY_SIZE(work->list.segments))
			return false;
		add_segment(&work->list, (const void *)at);
	}
	return true;
}

static const uint8_t *block_at(const struct qp *qp, uint32_t index)
{
	return qp->sends + (index & (qp->send_blocks - 1)) * BASIC_BLOCK;
}

bool wqe_read_send(const struct qp *qp, uint16_t index, struct work *work)
{
	const struct mlx5_wqe_ctrl_seg *control = (const void *)block_at(qp, index);
	uint32_t size = (be32toh(control->qpn_ds) & UNITS_MASK) * UNIT;

	work->opcode = be32toh(control->opmod_idx_opcode);
	work->flags = control->fm_ce_se;
	work->immediate = control->imm;
	work->blocks = MAX(howmany(size, BASIC_BLOCK), 1);
	work->inline_bytes = NULL;
	work->list.count = work->list.length = 0;
	if (!is_offered(qp->type, work->opcode))
		return false;
	for (uint32_t i = 0; i < work->blocks; i++)
		memcpy(work->bytes + i * BASIC_BLOCK, block_at(qp, index + i), BASIC_BLOCK);
	return read_payload(work, read_target(qp, work, work->bytes + sizeof(*control)),
			    work->bytes + size);
}
