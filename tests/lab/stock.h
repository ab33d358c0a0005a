/* Unmodified verbs programs on rail 0, sized to run for a second or two in the guest. */
#pragma once

#include "tests/lab/lab.h"

enum stock_program {
	STOCK_PINGPONG,
	STOCK_WRITE,
	STOCK_READ,
	STOCK_SEND,
	STOCK_ATOMIC,
	STOCK_PROGRAMS
};

const char *stock_name(enum stock_program program);

/* The bytes that a whole run moves, both directions together. */
uint64_t stock_payload(enum stock_program program);

/*
 * Returns once data flows on rail 0, with most of it still to come. Skips the case if the program
 * is not installed.
 */
void stock_start(enum stock_program program, enum launch launch, const char *const *settings);

/* Tandem sends atomics as datagrams. */
enum protocol stock_protocol(enum stock_program program, enum launch launch);

/* Waits for the end. Whether both sides succeeded, and the client made all its iterations. */
bool stock_finishes(enum stock_program program);
