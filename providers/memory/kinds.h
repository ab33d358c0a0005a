/* What the files of the kinds have in common. Other modules need only buffer.h. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "providers/memory/buffer.h"

extern const struct memory_kind bar_kind, dmabuf_kind;

static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
	return value - value % unit;
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return align_down(value + unit - 1, unit);
}

/* The file that this process has mapped at some address. */
struct mapped_file {
	char path[PATH_MAX];
	dev_t device;
	ino_t inode;
	uint64_t offset; /* of that address */
};

/* False unless all of @claim is in a shared mapping of one file, with the rights that it needs. */
bool mapped_file_find(const struct claim *claim, struct mapped_file *file);

/* A mapping of the whole pages around some bytes of a file. Zeroed, there is none. */
struct window {
	void *pages;
	size_t size;
};

/* Returns where the byte at @offset is, or NULL with errno. */
uint8_t *window_open(struct window *window, int fd, uint64_t offset, uint64_t length, bool written);
void window_close(struct window *window);
