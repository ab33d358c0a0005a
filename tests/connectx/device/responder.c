/* The receiving half of a queue pair. RC executes each PSN once, and in order. */
#include <string.h>

#include "tests/connectx/device/nic.h"

#define SCATTERED_SIZE 32
#define GRH_PRESENT (1 << 28)

static struct packet *reply(const struct qp *qp, enum packet_opcode opcode, uint32_t psn,
			    uint32_t size)
{
	const struct route route = qp_route(qp);
	struct packet *packet = wire_prepare(qp, &route, size);

	packet->opcode = opcode;
	packet->psn = psn;
	wire_commit();
	return packet;
}

void responder_acknowledge(struct qp *qp)
{
	list_remove(&qp->responder.acknowledging);
	reply(qp, PACKET_ACK, qp->responder.psn, 0);
}

static void acknowledge_soon(struct qp *qp)
{
	if (qp->type == IBV_QPT_RC)
		list_append(&nic.acknowledging, &qp->responder.acknowledging);
}

/* UC drops the rest of the message, and says nothing. */
static void refuse(struct qp *qp, uint32_t psn, uint32_t reason)
{
	struct packet *packet;

	if (qp->type != IBV_QPT_RC) {
		qp->responder.in_message = false;
		return;
	}
	list_remove(&qp->responder.acknowledging);
	qp->responder.refused = true;
	packet = reply(qp, PACKET_NAK, psn, 0);
	packet->reason = reason;
	packet->rnr_timer = qp->attributes.min_rnr_timer;
}

/* For an error that no completion tells of. */
static void reject(struct qp *qp, const struct packet *packet, uint8_t syndrome)
{
	refuse(qp, packet->psn, syndrome);
	if (qp->type != IBV_QPT_RC)
		return;
	object_raise(&qp->object, syndrome == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR ?
					  IBV_EVENT_QP_ACCESS_ERR :
					  IBV_EVENT_QP_REQ_ERR);
	qp_fail(qp);
}

static bool claim_receive(struct qp *qp)
{
	struct responder *responder = &qp->responder;

	if (responder->claimed)
		return true;
	if (qp->srq)
		return responder->claimed =
			       srq_take(qp->srq, &responder->index, &responder->receive);
	if (responder->taken == (uint16_t)read_doorbell(&qp->doorbells[RECEIVE_RECORD]))
		return false;
	responder->index = responder->taken++;
	wqe_read_receive(qp->receives +
				 (responder->index & (qp->receive_count - 1)) * qp->receive_stride,
			 qp->receive_stride, &responder->receive);
	return responder->claimed = true;
}

static void end_receive(struct qp *qp, uint8_t syndrome)
{
	qp->responder.claimed = false;
	cq_add_error(qp->receive_cq, qp, MLX5_CQE_RESP_ERR, qp->responder.index, syndrome);
}

static void complete_receive(struct qp *qp, const struct packet *packet, const void *payload)
{
	struct responder *responder = &qp->responder;
	bool immediate = packet->flags & PACKET_IMMEDIATE;
	bool has_grh = qp->type == IBV_QPT_UD && packet->flags & PACKET_GLOBAL;
	uint8_t opcode = packet->opcode == PACKET_WRITE ? MLX5_CQE_RESP_WR_IMM :
			 immediate			? MLX5_CQE_RESP_SEND_IMM :
							  MLX5_CQE_RESP_SEND;
	const struct mlx5_cqe64 entry = {
		.slid = htobe16(packet->source_lid),
		.flags_rqpn =
			htobe32((has_grh ? GRH_PRESENT : 0) | (packet->service_level & 0xf) << 24 |
				packet->source_qp_number),
		.imm_inval_pkey = immediate ? packet->immediate : 0,
		.byte_cnt = htobe32(responder->offset),
		.wqe_counter = htobe16(responder->index),
		.op_own = opcode << 4,
	};

	responder->claimed = false;
	responder->completed_any = true;
	cq_add(qp->receive_cq, qp, entry, payload, packet->flags & PACKET_SOLICITED);
}

/* Returns false, having failed the queue pair, if the receive cannot take it. */
static bool fill_receive(struct qp *qp, const struct packet *packet, uint32_t size, bool scattered)
{
	struct responder *responder = &qp->responder;
	bool fits = responder->offset + size <= responder->receive.length;

	if (fits &&
	    (scattered || list_write(qp->srq ? qp->srq->domain : qp->domain, &responder->receive,
				     responder->offset, packet->payload, size)))
		return true;
	end_receive(qp,
		    fits ? MLX5_CQE_SYNDROME_LOCAL_PROT_ERR : MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
	refuse(qp, packet->psn,
	       fits ? MLX5_CQE_SYNDROME_REMOTE_OP_ERR : MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	qp_fail(qp);
	return false;
}

/* These return whether the packet has been executed. */

static bool execute_send(struct qp *qp, const struct packet *packet, uint32_t size)
{
	bool scattered = qp->scatters && size && size <= SCATTERED_SIZE &&
			 packet->flags & PACKET_FIRST && packet->flags & PACKET_LAST;

	if (!claim_receive(qp)) {
		refuse(qp, packet->psn, NAK_NOT_READY);
		return false;
	}
	if (!fill_receive(qp, packet, size, scattered))
		return false;
	qp->responder.offset += size;
	if (packet->flags & PACKET_LAST)
		complete_receive(qp, packet, scattered ? packet->payload : NULL);
	return true;
}

/* The key of an empty request is not looked at. */
bool responder_may_access(const struct qp *qp, const struct packet *packet, int access)
{
	const struct segment range = { packet->address, packet->length, packet->key };

	return qp->attributes.qp_access_flags & access &&
	       (!range.length || memory_permits(qp->domain, &range, access));
}

static bool check_access(struct qp *qp, const struct packet *packet, int access)
{
	if (responder_may_access(qp, packet, access))
		return true;
	reject(qp, packet,
	       qp->attributes.qp_access_flags & access ? MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR :
							 MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
	return false;
}

static bool execute_write(struct qp *qp, const struct packet *packet, uint32_t size, bool placed)
{
	if (packet->flags & PACKET_IMMEDIATE && !claim_receive(qp)) {
		refuse(qp, packet->psn, NAK_NOT_READY);
		return false;
	}
	if (!check_access(qp, packet, IBV_ACCESS_REMOTE_WRITE))
		return false;
	if (!placed)
		memory_write(
			qp->domain,
			(struct segment){ packet->address, MIN(size, packet->length), packet->key },
			packet->payload);
	qp->responder.offset += size;
	if (packet->flags & PACKET_IMMEDIATE)
		complete_receive(qp, packet, NULL);
	return true;
}

static bool execute_read(struct qp *qp, const struct packet *packet)
{
	struct segment part = { .address = packet->address, .key = packet->key };
	uint32_t left = packet->length;

	if (!check_access(qp, packet, IBV_ACCESS_REMOTE_READ))
		return false;
	for (uint32_t i = 0; i < packet->count; i++) {
		part.length = MIN(left, mtu_of(qp));
		memory_read(
			qp->domain, part,
			reply(qp, PACKET_ANSWER, psn_add(packet->psn, i), part.length)->payload);
		part.address += part.length;
		left -= part.length;
	}
	return true;
}

static void answer_atomic(struct qp *qp, const struct atomic_result *result)
{
	memcpy(reply(qp, PACKET_ANSWER, result->psn, sizeof(result->value))->payload,
	       &result->value, sizeof(result->value));
}

static bool execute_atomic(struct qp *qp, const struct packet *packet)
{
	struct responder *responder = &qp->responder;
	struct atomic_result *result = &responder->results[responder->result_count % MAX_ANSWERS];
	uint64_t operands[2], *word;

	if (packet->address % sizeof(*word)) {
		reject(qp, packet, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
		return false;
	}
	if (!check_access(qp, packet, IBV_ACCESS_REMOTE_ATOMIC))
		return false;
	word = memory_word(qp->domain,
			   (struct segment){ packet->address, sizeof(*word), packet->key });
	memcpy(operands, packet->payload, sizeof(operands));
	*result = (struct atomic_result){ packet->psn, operands[1] };
	if (packet->opcode == PACKET_FETCH_ADD)
		result->value = __atomic_fetch_add(word, operands[0], __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n(word, &result->value, operands[0], false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	responder->result_count++;
	answer_atomic(qp, result);
	return true;
}

/* A READ is run again, and an atomic is answered from memory. */
static void hear_again(struct qp *qp, const struct packet *packet)
{
	struct responder *responder = &qp->responder;

	if (packet->opcode == PACKET_READ) {
		execute_read(qp, packet);
		return;
	}
	if (packet->opcode < PACKET_READ) {
		acknowledge_soon(qp);
		return;
	}
	for (unsigned int i = 0; i < MIN(responder->result_count, MAX_ANSWERS); i++)
		if (responder->results[i].psn == packet->psn)
			answer_atomic(qp, &responder->results[i]);
}

/* Returns whether the packet is the one to execute. */
static bool admit(struct qp *qp, const struct packet *packet)
{
	struct responder *responder = &qp->responder;
	int32_t ahead = psn_distance(responder->psn, packet->psn);

	if (qp->type == IBV_QPT_UD)
		return packet->key == qp->attributes.qkey;
	if (qp->type == IBV_QPT_UC) {
		responder->in_message &= !ahead;
		return packet->flags & PACKET_FIRST || responder->in_message;
	}
	if (ahead < 0)
		hear_again(qp, packet);
	else if (ahead && !responder->refused)
		refuse(qp, responder->psn, NAK_SEQUENCE);
	return !ahead;
}

void responder_hear(struct qp *qp, const struct packet *packet, uint32_t size, bool placed)
{
	struct responder *responder = &qp->responder;
	bool executed;

	if (!admit(qp, packet))
		return;
	if (qp->state == IBV_QPS_RTR && qp->type != IBV_QPT_UD && !responder->established)
		object_raise(&qp->object, IBV_EVENT_COMM_EST);
	responder->established = true;
	responder->refused = false;
	if (packet->flags & PACKET_FIRST)
		responder->offset =
			qp->type == IBV_QPT_UD && !(packet->flags & PACKET_GLOBAL) ? GRH_SIZE : 0;

	if (packet->opcode == PACKET_SEND)
		executed = execute_send(qp, packet, size);
	else if (packet->opcode == PACKET_WRITE)
		executed = execute_write(qp, packet, size, placed);
	else if (packet->opcode == PACKET_READ)
		executed = execute_read(qp, packet);
	else
		executed = execute_atomic(qp, packet);
	if (!executed)
		return;
	responder->in_message = !(packet->flags & PACKET_LAST);
	responder->psn = psn_add(packet->psn, packet->opcode == PACKET_READ ? packet->count : 1);
	if (packet->opcode < PACKET_READ)
		acknowledge_soon(qp);
}

void responder_stop(struct qp *qp)
{
	if (!qp->srq)
		return;
	if (qp->responder.claimed && !has_quirk(QUIRK_LOST_SHARED_RECEIVE))
		end_receive(qp, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	object_raise(&qp->object, IBV_EVENT_QP_LAST_WQE_REACHED);
}

bool responder_flush(struct qp *qp)
{
	bool any = false;

	if (qp->srq || (has_quirk(QUIRK_NO_FLUSH) && qp->responder.completed_any))
		return false;
	for (; claim_receive(qp); any = true)
		end_receive(qp, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	return any;
}
