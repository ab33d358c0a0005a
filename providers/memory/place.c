#include "providers/memory/place.h"

#include <stdatomic.h>
#include <string.h>

#define WORD sizeof(uint64_t)

/* Release stores are neither merged nor reordered. They pair with whatever the client polls by. */
#define STORE(type, to, from)                                            \
	do {                                                             \
		type value;                                              \
		memcpy(&value, from, sizeof(value));                     \
		__atomic_store_n((type *)(to), value, __ATOMIC_RELEASE); \
	} while (0)

static void place_in_order(uint8_t *to, const uint8_t *from, size_t size)
{
	while (size) {
		size_t step = 1;

		if (size >= WORD && (uintptr_t)to % WORD == 0) {
			step = size - size % WORD;
#pragma GCC unroll 4
			for (size_t i = 0; i < step; i += WORD)
				STORE(uint64_t, to + i, from + i);
		} else if (size >= 4 && (uintptr_t)to % 4 == 0) {
			step = 4;
			STORE(uint32_t, to, from);
		} else if (size >= 2 && (uintptr_t)to % 2 == 0) {
			step = 2;
			STORE(uint16_t, to, from);
		} else {
			STORE(uint8_t, to, from);
		}
		to += step;
		from += step;
		size -= step;
	}
}

/* How many bytes before offset @size of @span belong to the same word as the byte there. */
static uint32_t into_word(const struct span *span, uint32_t size)
{
	const struct iovec *piece = span->pieces;

	for (; size >= piece->iov_len; piece++)
		size -= piece->iov_len;
	return MIN(((uintptr_t)piece->iov_base + size) % WORD, size);
}

void target_limit(struct target *target, uint32_t offset, uint32_t body)
{
	struct span *span = &target->span;
	uint32_t size = body - MIN(offset, body);

	if (size < span->size)
		size -= into_word(span, size);
	target->ordered = !size;
	if (target->ordered || size >= span->size)
		return;

	span->size = size;
	for (span->count = 0; size; span->count++) {
		struct iovec *piece = &span->pieces[span->count];

		piece->iov_len = MIN(piece->iov_len, size);
		size -= piece->iov_len;
	}
}

uint32_t target_fill(const struct target *target, const uint8_t *bytes, size_t size)
{
	const struct iovec *piece = target->span.pieces;
	uint32_t total = MIN(size, target->span.size);

	if (target->ordered) {
		if (total < target->span.size)
			total -= into_word(&target->span, total);
		/* String and non-temporal stores of the body are not held back by a release. */
		atomic_thread_fence(memory_order_seq_cst);
	}
	for (size_t left = total; left; piece++) {
		size_t part = MIN(left, piece->iov_len);

		if (target->ordered)
			place_in_order(piece->iov_base, bytes, part);
		else
			memcpy(piece->iov_base, bytes, part);
		bytes += part;
		left -= part;
	}
	return total;
}
