#include "common/table.h"

#include <stdlib.h>

static bool grow(struct table *table)
{
	uint32_t old_size = table->slots ? table->mask + 1 : 0;
	uint32_t size = MAX(2 * old_size, 8);
	struct table_slot *old = table->slots, *slots = calloc(size, sizeof(*slots));

	if (!slots)
		return false;
	table->slots = slots;
	table->mask = size - 1;
	for (uint32_t i = 0; i < old_size; i++)
		if (old[i].key)
			*table_probe(table, old[i].key) = old[i];
	free(old);
	return true;
}

bool table_insert(struct table *table, uint32_t key, void *value)
{
	if ((!table->slots || table->count > table->mask / 2) && !grow(table))
		return false;
	*table_probe(table, key) = (struct table_slot){ key, value };
	table->count++;
	return true;
}

void table_remove(struct table *table, uint32_t key)
{
	struct table_slot *slot = table_probe(table, key);

	*slot = (struct table_slot){ 0 };
	table->count--;

	/* Keys that were pushed past the slot could no longer be found: place them anew. */
	for (uint32_t i = (slot - table->slots + 1) & table->mask; table->slots[i].key;
	     i = (i + 1) & table->mask) {
		struct table_slot displaced = table->slots[i];

		table->slots[i] = (struct table_slot){ 0 };
		*table_probe(table, displaced.key) = displaced;
	}
}

void table_destroy(struct table *table)
{
	free(table->slots);
	*table = (struct table){ 0 };
}
