/*
 * The configuration: defaults, then rdma-provider.conf, then TANDEM_<KEY> variables.
 * The provider and the command read it with the same code.
 */
#pragma once

#include "common/base.h"

#define CONFIG_RAIL_PATTERNS 32
#define CONFIG_PATTERN_SIZE 72
/* A queue pair's number has eight bits for its process's place in the port range. */
#define CONFIG_MAX_PORTS 256

struct rail_patterns {
	/* Globs in order of preference; one that starts with '!' excludes. */
	char pattern[CONFIG_RAIL_PATTERNS][CONFIG_PATTERN_SIZE];
	unsigned int count;
};

struct port_range {
	uint16_t first;
	uint16_t count;
};

struct config {
	struct rail_patterns rails;
	uint64_t grace;
	uint64_t hold_down;
	unsigned int probe_misses;
	struct port_range ports;
	bool disable;
};

struct config_option {
	const char *key;
	const char *variable;
	/* The default, as it would be written in the file. */
	const char *initial;
	const char *allowed;
	bool (*set)(struct config *config, const char *text);
};

/* Every option, and then a row with no key. */
extern const struct config_option config_options[];

/*
 * Fills @config. Returns false after one message for each bad value. With TANDEM_DISABLE set to
 * true nothing else is read, so a broken file cannot keep Tandem from standing aside.
 */
bool config_load(struct config *config);

/* Call before an exec, so that the provider does not report the same ignored keys again. */
void config_mark_reported(void);

/*
 * Where the rail called @name stands in the order of preference (lower is better), or -1 if it is
 * not to be used. When no pattern includes anything, @by_default decides what is not excluded.
 */
int config_rail_rank(const struct rail_patterns *rails, const char *name, bool by_default);
