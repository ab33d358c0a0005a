/* The kinds of memory. */
#include "providers/memory/kinds.h"

#include <errno.h>
#include <string.h>

const struct memory_kind *const memory_kinds[] = {
	&dmabuf_kind,
	&bar_kind,
	NULL,
};

const struct memory_kind *memory_kind_named(const char *name)
{
	const struct memory_kind *const *kind = memory_kinds;

	while (*kind && strcmp((*kind)->name, name) != 0)
		kind++;
	return *kind;
}

int buffer_recognise(const struct claim *claim, bool slow, struct buffer **buffer)
{
	int error = ENOENT;

	for (const struct memory_kind *const *kind = memory_kinds; *kind && error == ENOENT; kind++)
		if ((*kind)->recognise && (!claim->pointer || (*kind)->slow_to_recognise == slow))
			error = (*kind)->recognise(claim, buffer);
	return error;
}

void buffer_release(struct buffer *buffer)
{
	if (buffer)
		buffer->kind->release(buffer);
}
