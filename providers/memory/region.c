#include "providers/memory/region.h"

#include "common/random.h"

int regions_add(struct regions *regions, struct region *region)
{
	do {
		if (!random_fill(&region->key, sizeof(region->key)))
			return errno;
	} while (!region->key || table_find(&regions->by_key, region->key));
	return table_insert(&regions->by_key, region->key, region) ? 0 : ENOMEM;
}

void regions_remove(struct regions *regions, const struct region *region)
{
	table_remove(&regions->by_key, region->key);
}

void *regions_translate(const struct regions *regions, const void *domain,
			const struct segment *segment, unsigned int access)
{
	const struct region *region = table_find(&regions->by_key, segment->key);
	uint64_t offset;

	if (!region || region->domain != domain || (region->access & access) != access)
		return NULL;
	offset = segment->address - region->iova;
	if (offset > region->length || segment->length > region->length - offset)
		return NULL;
	return region->memory + offset;
}

bool regions_span(const struct regions *regions, const void *domain, const struct segment *segments,
		  unsigned int count, unsigned int access, uint32_t offset, uint32_t size,
		  struct span *span)
{
	span->count = span->size = 0;
	for (const struct segment *segment = segments; segment < segments + count; segment++) {
		uint32_t skipped = MIN(offset, segment->length);
		uint32_t taken = MIN(segment->length - skipped, size - span->size);
		uint8_t *memory;

		if (!segment->length)
			continue; /* its key does not matter */
		memory = regions_translate(regions, domain, segment, access);
		if (!memory)
			return false;
		if (taken)
			span->pieces[span->count++] = (struct iovec){ memory + skipped, taken };
		span->size += taken;
		offset -= skipped;
	}
	return true;
}
