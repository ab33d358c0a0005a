#include "providers/tandem/mr.h"

#include <sys/mman.h>
#include <unistd.h>

#define WRITES_REMOTELY (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
/* Binding windows and huge pages are only permissions and hints, which do no harm. */
#define ACCESS_OFFERED                                                                            \
	(IBV_ACCESS_LOCAL_WRITE | WRITES_REMOTELY | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND | \
	 IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB)

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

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
	if (pd_of(pd)->users)
		return EBUSY;
	free(pd_of(pd));
	return 0;
}

/* Faults the pages in, as pinning would: memory that cannot be used is refused now, not later. */
static int check_memory(void *memory, size_t length, bool written)
{
	size_t into_page = (uintptr_t)memory % getpagesize();
	void *start = (char *)memory - into_page;

	if (!length ||
	    !madvise(start, into_page + length, written ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return 0;
	/* Before Linux 5.14, all that can be learnt is whether it is mapped. */
	if (madvise(NULL, 0, MADV_POPULATE_READ) && !msync(start, into_page + length, MS_ASYNC))
		return 0;
	return EFAULT;
}

static int check_region(const struct region *region)
{
	if (region->access & ~ACCESS_OFFERED)
		return region->access & IBV_ACCESS_ON_DEMAND ? EOPNOTSUPP : EINVAL;
	if ((region->access & WRITES_REMOTELY && !(region->access & IBV_ACCESS_LOCAL_WRITE)) ||
	    region->length > UINT64_MAX - MAX(region->iova, (uintptr_t)region->memory))
		return EINVAL;
	return check_memory(region->memory, region->length,
			    region->access & IBV_ACCESS_LOCAL_WRITE);
}

struct ibv_mr *reg_mr(struct ibv_pd *pd, void *memory, size_t length, uint64_t iova, int access)
{
	struct context *context = context_of(pd->context);
	struct region region = {
		.domain = pd,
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
	error = regions_add(&context->engine->regions, &mr->region);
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

static void revoke_mr(struct engine *engine, struct mr *mr)
{
	for (unsigned int i = 0; i < engine->host.card.rail_count; i++)
		engine->host.rails[i]->ops->detach_region(engine->host.rails[i], &mr->region);
	regions_remove(&engine->regions, &mr->region);
	list_remove(&mr->node);
}

int dereg_mr(struct abi_mr *verbs)
{
	struct engine *engine = engine_of(verbs->mr.context);
	struct mr *mr = container_of(verbs, struct mr, verbs);

	engine_lock(engine);
	revoke_mr(engine, mr);
	engine_unlock(engine);
	pd_of(verbs->mr.pd)->users--;
	free(mr);
	return 0;
}

void mrs_revoke(struct context *context)
{
	struct mr *mr;

	list_for_each_safe(mr, &context->regions, node)
		revoke_mr(context->engine, mr);
}
