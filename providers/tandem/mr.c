#include "providers/tandem/mr.h"

#define WRITES_REMOTELY (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
/* Binding windows and huge pages are only permissions and hints, which do no harm. */
#define ACCESS_OFFERED                                                                            \
	(IBV_ACCESS_LOCAL_WRITE | WRITES_REMOTELY | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND | \
	 IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE)

struct mr {
	struct abi_mr verbs;
	struct region region;
	struct list node;
};

struct ibv_pd *alloc_pd(UNUSED struct ibv_context *context)
{
	struct pd *pd = calloc(1, sizeof(*pd));

	return pd ? &pd->verbs : NULL;
}

int dealloc_pd(struct ibv_pd *pd)
{
	struct engine *engine = engine_of(pd->context);

	if (pd_of(pd)->users)
		return EBUSY;
	engine_lock(engine);
	station_remove_domain(context_of(pd->context)->station, &pd_of(pd)->domain);
	engine_unlock(engine);
	free(pd_of(pd));
	return 0;
}

static int check_region(const struct region *region)
{
	if (region->access & ~ACCESS_OFFERED)
		return region->access & IBV_ACCESS_ON_DEMAND ? EOPNOTSUPP : EINVAL;
	if ((region->access & WRITES_REMOTELY && !(region->access & IBV_ACCESS_LOCAL_WRITE)) ||
	    region->length > UINT64_MAX - MAX(region->iova, (uintptr_t)region->memory))
		return EINVAL;
	return 0;
}

struct ibv_mr *reg_mr(struct ibv_pd *pd, void *memory, size_t length, uint64_t iova, int access)
{
	struct context *context = context_of(pd->context);
	struct region region = {
		.domain = &pd_of(pd)->domain,
		.memory = memory,
		.iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
		.length = length,
		.access = access,
	};
	int error = check_region(&region);
	struct mr *mr;

	if (error)
		return refuse(error);
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	mr->region = region;

	engine_lock(context->engine);
	error = station_add_region(context->station, &mr->region);
	if (!error)
		list_append(&context->regions, &mr->node);
	engine_unlock(context->engine);
	if (error) {
		free(mr);
		return refuse(error);
	}
	pd_of(pd)->users++;
	mr->verbs.access = access;
	mr->verbs.mr.lkey = mr->verbs.mr.rkey = mr->region.key;
	return &mr->verbs.mr;
}

static void revoke_mr(struct context *context, struct mr *mr)
{
	station_remove_region(context->station, &mr->region);
	list_remove(&mr->node);
}

int dereg_mr(struct abi_mr *verbs)
{
	struct engine *engine = engine_of(verbs->mr.context);
	struct mr *mr = container_of(verbs, struct mr, verbs);

	engine_lock(engine);
	revoke_mr(context_of(verbs->mr.context), mr);
	engine_unlock(engine);
	pd_of(verbs->mr.pd)->users--;
	free(mr);
	return 0;
}

void mrs_revoke(struct context *context)
{
	struct mr *mr;

	list_for_each_safe(mr, &context->regions, node)
		revoke_mr(context, mr);
}
