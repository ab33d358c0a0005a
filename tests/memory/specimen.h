/* Memory of each kind, obtained and registered as a client would, for tests to work on. */
#pragma once

#include <infiniband/verbs.h>

#include "common/base.h"
#include "tools/checker/failure.h"

struct specimen {
	/* For the test's own eyes. Verbs never see it, unless it is the pointer as well. */
	uint8_t *view;
	size_t size;
	/* In work requests. */
	uint64_t address;
	/* ibv_reg_mr() takes the pointer; if that is NULL, ibv_reg_dmabuf_mr() takes the rest. */
	void *pointer;
	int fd;
	uint64_t offset;

	void (*close)(struct specimen *specimen);
	void *handle; /* for that */
};

/*
 * The memory is zeros. The sorts are:
 *   memfd, unsealed       a memfd that can be sealed, and one that cannot
 *   udmabuf, heap         real dma-bufs; with "-pointer", registered by a mapping
 *   bar:FILE[:OFFSET]     a BAR, such as /sys/bus/pci/devices/0000:00:10.0/resource2
 */
bool specimen_open(struct specimen *specimen, const char *sort, size_t size,
		   struct failure *failure);
struct ibv_mr *specimen_register(const struct specimen *specimen, struct ibv_pd *pd, int access);
void specimen_close(struct specimen *specimen);
