/* The steady load under which a pause is measured, the same for Tandem and for Multipath TCP. */
#pragma once

#define LOAD_SIZE 4096	   /* bytes in a message */
#define LOAD_DEPTH 32	   /* messages outstanding */
#define LOAD_INTERVAL_MS 5 /* between lines of progress */

#define TEXT_OF(number) #number
#define TEXT(macro) TEXT_OF(macro)

/* The checker's options for this load, but for the interval. */
#define LOAD_OPTIONS                                                                              \
	"--one-way", "--mix=write", "--queue-pairs=1", "--depth", TEXT(LOAD_DEPTH), "--min-size", \
		TEXT(LOAD_SIZE), "--max-size", TEXT(LOAD_SIZE)
