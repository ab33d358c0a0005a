#include "failover/cursor.h"

void cursor_reset(struct cursor *cursor, uint64_t first)
{
	cursor->position = (struct position){ .number = first };
	cursor->result_count = 0;
}

enum admission cursor_admit(const struct cursor *cursor, enum operation operation, uint64_t number,
			    uint32_t offset)
{
	const struct position *position = &cursor->position;

	if (number < position->number)
		return operation_expects_answer(operation) ? ADMIT_ANSWER_AGAIN : ADMIT_DISCARD;
	if (position->error || number != position->number || offset != position->offset)
		return ADMIT_DISCARD;
	return ADMIT_EXECUTE;
}

void cursor_fail(struct cursor *cursor, uint32_t error)
{
	if (!cursor->position.error)
		cursor->position.error = error;
}

void cursor_remember(struct cursor *cursor, uint64_t value)
{
	cursor->results[cursor->result_count++ % MAX_ANSWERS_DUE] =
		(struct atomic_result){ .number = cursor->position.number, .value = value };
}

bool cursor_recall(const struct cursor *cursor, uint64_t number, uint64_t *value)
{
	for (uint64_t i = 0; i < MIN(cursor->result_count, MAX_ANSWERS_DUE); i++) {
		if (cursor->results[i].number == number) {
			*value = cursor->results[i].value;
			return true;
		}
	}
	return false;
}

void cursor_resume(struct cursor *cursor, struct position position)
{
	if (!cursor->position.error && position.number >= cursor->position.number)
		cursor->position = position;
}
