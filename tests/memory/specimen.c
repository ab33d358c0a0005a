#include "tests/memory/specimen.h"

#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Neither is at the start of a page, nor as far into one as the other. Atomics still align. */
#define OFFSET 4136
#define IOVA UINT64_C(0x5a0000000c8)

static size_t whole_pages(size_t size)
{
	return roundup(size, (size_t)getpagesize());
}

static int make_memfd(size_t size, unsigned int flags)
{
	int fd = memfd_create("specimen", MFD_CLOEXEC | flags);

	if (fd >= 0 && ftruncate(fd, size)) {
		close(fd);
		return -1;
	}
	return fd;
}

static int make_udmabuf(size_t size)
{
	int device = open("/dev/udmabuf", O_RDWR | O_CLOEXEC), memfd, fd;

	if (device < 0)
		return -1;
	memfd = make_memfd(size, MFD_ALLOW_SEALING);
	fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK);
	fd = ioctl(device, UDMABUF_CREATE,
		   &(struct udmabuf_create){ memfd, UDMABUF_FLAGS_CLOEXEC, 0, size });
	close(memfd);
	close(device);
	return fd;
}

static int take_from_heap(size_t size)
{
	struct dma_heap_allocation_data request = { .len = size, .fd_flags = O_RDWR | O_CLOEXEC };
	int device = open("/dev/dma_heap/system", O_RDWR | O_CLOEXEC), error;

	if (device < 0)
		return -1;
	error = ioctl(device, DMA_HEAP_IOCTL_ALLOC, &request);
	close(device);
	return error ? -1 : (int)request.fd;
}

static void unmap(struct specimen *specimen)
{
	munmap(specimen->handle, whole_pages(OFFSET + specimen->size));
}

static bool map(struct specimen *specimen, int fd, uint64_t start, bool by_pointer)
{
	uint8_t *pages = fd < 0 ? MAP_FAILED :
				  mmap(NULL, whole_pages(OFFSET + specimen->size),
				       PROT_READ | PROT_WRITE, MAP_SHARED, fd, start);

	specimen->fd = fd;
	if (pages == MAP_FAILED)
		return false;
	specimen->handle = pages;
	specimen->close = unmap;
	specimen->view = pages + OFFSET;
	specimen->offset = OFFSET;
	specimen->pointer = by_pointer ? specimen->view : NULL;
	specimen->address = by_pointer ? (uintptr_t)specimen->view : IOVA;
	return true;
}

/* A place has colons too, but only the offset follows the last slash. */
static bool map_bar(struct specimen *specimen, const char *where)
{
	const char *offset = strchrnul(strrchr(where, '/') ?: where, ':');
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%.*s", (int)(offset - where), where);
	if (!map(specimen, open(path, O_RDWR | O_CLOEXEC),
		 *offset ? strtoull(offset + 1, NULL, 0) : 0, true))
		return false;
	memset(specimen->view, 0, specimen->size);
	return true;
}

bool specimen_open(struct specimen *specimen, const char *sort, size_t size,
		   struct failure *failure)
{
	size_t file_size = whole_pages(OFFSET + size);
	bool by_pointer = strstr(sort, "-pointer"), made;

	*specimen = (struct specimen){ .size = size, .fd = -1 };
	if (!strcmp(sort, "memfd"))
		made = map(specimen, make_memfd(file_size, MFD_ALLOW_SEALING), 0, false);
	else if (!strcmp(sort, "unsealed"))
		made = map(specimen, make_memfd(file_size, 0), 0, false);
	else if (!strcmp(sort, by_pointer ? "udmabuf-pointer" : "udmabuf"))
		made = map(specimen, make_udmabuf(file_size), 0, by_pointer);
	else if (!strcmp(sort, by_pointer ? "heap-pointer" : "heap"))
		made = map(specimen, take_from_heap(file_size), 0, by_pointer);
	else if (!strncmp(sort, "bar:", strlen("bar:")))
		made = map_bar(specimen, sort + strlen("bar:"));
	else
		return fail(failure, "'%s' is not a sort of memory", sort);
	return made || fail(failure, "cannot get %zu bytes of %s: %m", size, sort);
}

struct ibv_mr *specimen_register(const struct specimen *specimen, struct ibv_pd *pd, int access)
{
	return specimen->pointer ? ibv_reg_mr_iova2(pd, specimen->pointer, specimen->size,
						    specimen->address, access) :
				   ibv_reg_dmabuf_mr(pd, specimen->offset, specimen->size,
						     specimen->address, specimen->fd, access);
}

void specimen_close(struct specimen *specimen)
{
	if (specimen->close)
		specimen->close(specimen);
	if (specimen->fd >= 0)
		close(specimen->fd);
}
