/* Mappings of files: finding the client's, and making Tandem's own. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "providers/memory/kinds.h"

/* madvise() and mprotect() split a mapping, so the claim may run through several lines. */
bool mapped_file_find(const struct claim *claim, struct mapped_file *file)
{
	uint64_t first = (uintptr_t)claim->pointer, at = first;
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t room = 0;

	if (!maps)
		return false;
	while (at - first < claim->length && getline(&line, &room, maps) > 0) {
		uint64_t start, end, offset, inode;
		unsigned int major, minor;
		char rights[5];
		int path = 0;

		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
			   &start, &end, rights, &offset, &major, &minor, &inode, &path) != 7 ||
		    end <= at)
			continue;
		if (start > at || rights[0] != 'r' || (claim->written && rights[1] != 'w') ||
		    rights[3] != 's')
			break;
		if (at == first) {
			snprintf(file->path, sizeof(file->path), "%.*s",
				 (int)strcspn(line + path, "\n"), line + path);
			file->device = makedev(major, minor);
			file->inode = inode;
			file->offset = offset + (first - start);
		} else if (file->device != makedev(major, minor) || file->inode != inode ||
			   offset != file->offset + (at - first)) {
			break;
		}
		at = end;
	}
	free(line);
	fclose(maps);
	return at > first && at - first >= claim->length;
}

uint8_t *window_open(struct window *window, int fd, uint64_t offset, uint64_t length, bool written)
{
	struct stat status;
	uint64_t page, start, size;
	uint8_t *pages;

	if (fstat(fd, &status))
		return NULL;
	/* A file of huge pages gives their size as that of its blocks. */
	page = MAX(getpagesize(), status.st_blksize);
	start = align_down(offset, page);
	size = align_up(offset + length, page) - start;
	/* Engines pin only what can be written, even to read it. */
	pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, start);
	if (pages == MAP_FAILED && !written)
		pages = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, start);
	if (pages == MAP_FAILED)
		return NULL;
	*window = (struct window){ pages, size };
	return pages + (offset - start);
}

void window_close(struct window *window)
{
	if (window->pages)
		munmap(window->pages, window->size);
}

struct window pages_of(const struct buffer *buffer)
{
	size_t into = (uintptr_t)buffer->mapping % getpagesize();

	return (struct window){ buffer->mapping - into,
				align_up(into + buffer->length, getpagesize()) };
}

/* A read from the same device cannot overtake them. */
int await_posted_writes(struct buffer *buffer, bool writing)
{
	if (writing)
		(void)*(volatile const uint8_t *)buffer->mapping;
	return 0;
}
