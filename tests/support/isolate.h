/*
 * Namespaces that keep a test away from the host. Call these before starting any thread. A process
 * that may not make them by itself first becomes root of a new user namespace; where the system
 * forbids that too, the test is skipped.
 */
#pragma once

/* Moves this process into a new network namespace whose only interface, lo, is up. */
void isolate_network(void);

/* Moves this process into a new mount namespace from which no mount spreads to the host. */
void isolate_mounts(void);
