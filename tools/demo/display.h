/*
 * What the demo shows: events, and the traffic on each rail. On a terminal the traffic is a chart
 * that is redrawn under the events. Anywhere else it is a plain line now and then.
 */
#pragma once

#include "common/base.h"

#define DISPLAY_RAILS 2
#define DISPLAY_COLUMNS 44

struct display {
	bool terminal;
	bool unicode;
	bool chart_drawn;
	bool pulled[DISPLAY_RAILS];
	unsigned int samples;
	/* In Gbit/s, a ring of the latest samples. */
	double rates[DISPLAY_COLUMNS][DISPLAY_RAILS];
};

void display_init(struct display *display);

/* Times are counted from the job's first data. */
void display_event(struct display *display, uint64_t time, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void display_traffic(struct display *display, uint64_t time, const double rates[DISPLAY_RAILS]);
