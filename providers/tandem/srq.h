/* Shared receive queues, as verbs presents them. */
#pragma once

#include "providers/tandem/context.h"

struct srq {
	struct abi_srq verbs;
	struct shared_queue queue;
	/* Under the engine's lock: */
	uint32_t async_events; /* raised */
	unsigned int users;
};

static inline struct srq *srq_of(struct ibv_srq *srq)
{
	return container_of(srq, struct srq, verbs.srq);
}

struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init);
int destroy_srq(struct ibv_srq *verbs);
int modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes, int mask);
int query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes);

/* post.c */
int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
