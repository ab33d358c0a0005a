/* Protection domains, thread domains, and the parent domains that pair the two. */
#pragma once

#include "providers/tandem/context.h"

struct td {
	struct ibv_td verbs;
	_Atomic unsigned int users;
};

struct pd {
	struct ibv_pd verbs;
	struct domain *domain;
	_Atomic unsigned int users;
	/* A parent domain's; else NULL: */
	struct pd *protection;
	struct td *thread;
};

static inline struct pd *pd_of(struct ibv_pd *pd)
{
	return container_of(pd, struct pd, verbs);
}

struct ibv_pd *alloc_pd(struct ibv_context *context);
struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
				   struct ibv_parent_domain_init_attr *init);
int dealloc_pd(struct ibv_pd *verbs);
struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *init);
int dealloc_td(struct ibv_td *verbs);
