/* A hash table from keys, which are never 0, to pointers. Zeroed, it is empty. No locking. */
#pragma once

#include "common/base.h"

struct table {
	struct table_slot {
		uint32_t key;
		void *value;
	} * slots;
	uint32_t mask;
	uint32_t count;
};

static inline uint32_t table_home(const struct table *table, uint32_t key)
{
	return (key * UINT64_C(0x9e3779b97f4a7c15)) >> 32 & table->mask;
}

/* The slot that holds @key, or the empty one where it would go. */
static inline struct table_slot *table_probe(const struct table *table, uint32_t key)
{
	uint32_t i = table_home(table, key);

	while (table->slots[i].key && table->slots[i].key != key)
		i = (i + 1) & table->mask;
	return &table->slots[i];
}

static inline void *table_find(const struct table *table, uint32_t key)
{
	return table->slots ? table_probe(table, key)->value : NULL;
}

/* Over the values. The body must not change the table. */
#define table_for_each(item, table)                                                    \
	for (uint32_t item##_slot = 0; (table)->slots && item##_slot <= (table)->mask; \
	     item##_slot++)                                                            \
		if (((item) = (table)->slots[item##_slot].value))

/* @key must be new. Returns false if memory ran out. */
bool table_insert(struct table *table, uint32_t key, void *value);
/* @key must be there. */
void table_remove(struct table *table, uint32_t key);
void table_destroy(struct table *table);
