/* The test itself as a caller at the doors of a scenario's job. It may say anything. */
#pragma once

#include "providers/rails/greeting.h"
#include "tests/faults/scenario.h"

/* The first of the default `ports`, which each host's first process has. */
#define DOOR_PORT 18600

/* A blocking socket from the first rail of @from, whose waits end after LIMIT. */
int stranger_connect(unsigned int from, unsigned int to);
int stranger_listen(unsigned int host, uint16_t port);
int stranger_listen_at(unsigned int host, const char *address, uint16_t port);
bool stranger_read(int fd, void *bytes, size_t size);
/* Whether the other end closes, whatever it says first. Closes @fd too. */
bool is_shut_out(int fd);

/* Goes through the challenge as the caller. Returns 0 or an errno. */
int stranger_pass(int fd);
/* The same as the one who is called. */
int stranger_be_challenged(int fd);
void stranger_add_door(struct card *card, unsigned int host);
/* A card that is honestly the test's own. */
struct card stranger_card(void);
/* Calls @to from host c. Returns whether there was a reply, which replaces @greeting. */
bool stranger_greet(unsigned int to, struct greeting *greeting);
/* Whoever is called says who it is. This asks the first process of @host. */
struct card stranger_ask_card(unsigned int host);
