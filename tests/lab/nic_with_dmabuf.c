/*
 * Preloaded, it stands in for a NIC that takes dma-bufs, which rxe does not. It serves the devices
 * that the glob NICS_WITH_DMABUF names, and the dma-bufs of the stand-in for CUDA, which are
 * memfds.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *refuse(int error)
{
	errno = error;
	return NULL;
}

/* The mapping stays until the process ends. */
__attribute__((visibility("default"))) struct ibv_mr *
ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
		  int access)
{
	off_t start = lseek(fd, 0, SEEK_CUR);
	char path[32], *mapping;

	if (fnmatch(getenv("NICS_WITH_DMABUF") ?: "", pd->context->device->name, 0))
		return refuse(EOPNOTSUPP);
	if ((offset ^ iova) % getpagesize())
		return refuse(EINVAL); /* as the kernel does */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	mapping = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, start);
	close(fd);
	return mapping == MAP_FAILED ? NULL :
				       ibv_reg_mr_iova2(pd, mapping + offset, length, iova, access);
}
