/* The steady load under which a pause is measured, the same for Tandem and for Multipath TCP. */
#pragma once

#define LOAD_SIZE 4096	   /* bytes in a message */
#define LOAD_DEPTH 32	   /* messages outstanding */
#define LOAD_INTERVAL_MS 5 /* between lines of progress */
