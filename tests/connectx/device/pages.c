/*
 * A region keeps its pages, whatever the process then maps at their address. Before a registered
 * page is unmapped, it is moved to an address that only the hardware knows. That misses what the C
 * library unmaps by itself, in free().
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/connectx/device/nic.h"

/* Where rescued pages are. */
struct refuge {
	uint8_t *start;
	size_t length, users;
};

struct page {
	uint8_t *address;
	struct refuge *refuge; /* or NULL, while the process maps it too */
};

static struct list kept = { &kept, &kept };
static atomic_size_t kept_count;

void pages_keep(struct pages *pages, void *start, size_t length)
{
	*pages = (struct pages){ .start = start, .count = howmany(length, (size_t)getpagesize()) };
	list_append(&kept, &pages->node);
	kept_count++;
}

void pages_let_go(struct pages *pages)
{
	list_remove(&pages->node);
	kept_count--;
	for (size_t i = 0; pages->moved && i < pages->count; i++) {
		struct refuge *refuge = pages->moved[i].refuge;

		if (refuge && !--refuge->users) {
			syscall(SYS_munmap, refuge->start, refuge->length);
			free(refuge);
		}
	}
	free(pages->moved);
}

bool pages_any(void)
{
	return kept_count;
}

void pages_forget(void)
{
	list_init(&kept);
	kept_count = 0;
}

uint8_t *pages_locate(const struct pages *pages, uint64_t offset, uint32_t *size)
{
	size_t page_size;

	if (!pages->moved)
		return pages->start + offset;
	page_size = getpagesize();
	*size = MIN(*size, page_size - offset % page_size);
	return pages->moved[offset / page_size].address + offset % page_size;
}

/* Returns whether some may be in the range. If so, each has its own address from now on. */
static bool affected(struct pages *pages, const uint8_t *start, size_t length)
{
	size_t page_size = getpagesize();

	if (pages->moved)
		return true;
	if (start >= pages->start + pages->count * page_size || pages->start >= start + length)
		return false;
	pages->moved = calloc(pages->count, sizeof(*pages->moved));
	for (size_t i = 0; pages->moved && i < pages->count; i++)
		pages->moved[i].address = pages->start + i * page_size;
	return pages->moved;
}

static bool is_in(const struct page *page, const uint8_t *start, size_t length)
{
	return !page->refuge && page->address >= start && page->address < start + length;
}

static void repoint(const uint8_t *start, size_t length, uint8_t *to, struct refuge *refuge)
{
	struct pages *pages;

	list_for_each(pages, &kept, node) {
		for (size_t i = 0; i < pages->count && affected(pages, start, length); i++) {
			struct page *page = &pages->moved[i];

			if (!is_in(page, start, length))
				continue;
			*page = (struct page){ to + (page->address - start), refuge };
			if (refuge)
				refuge->users++;
		}
	}
}

/* The old mapping stays, empty. A range that spans several mappings has to go in smaller parts. */
static void move_away(uint8_t *start, size_t length)
{
	size_t page_size = getpagesize(), half = length / page_size / 2 * page_size;
	void *to = (void *)syscall(SYS_mremap, start, length, length,
				   MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
	struct refuge *refuge = to == MAP_FAILED ? NULL : malloc(sizeof(*refuge));

	if (refuge) {
		*refuge = (struct refuge){ .start = to, .length = length };
		repoint(start, length, to, refuge);
	} else if (to == MAP_FAILED && half) {
		move_away(start, half);
		move_away(start + half, length - half);
	}
}

void pages_rescue(void *start, size_t length)
{
	size_t page_size = getpagesize();
	struct pages *pages;

	if ((uintptr_t)start % page_size)
		return; /* the call is going to fail */
	list_for_each(pages, &kept, node) {
		for (size_t i = 0, run; i < pages->count && affected(pages, start, length);
		     i += MAX(run, 1)) {
			struct page *first = &pages->moved[i];

			for (run = 0; i + run < pages->count && is_in(first + run, start, length) &&
				      first[run].address == first->address + run * page_size;)
				run++;
			if (run)
				move_away(first->address, run * page_size);
		}
	}
}

void pages_follow(void *start, size_t length, void *to)
{
	if (to != start)
		repoint(start, length, to, NULL);
}
