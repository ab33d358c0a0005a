/*
 * For tests that are themselves the client. They run under lone-host with TEST_NIC=mlx5_0, and
 * change the NICs' settings as they go.
 */
#pragma once

#include "tests/connectx/host.h"
#include "tests/verbs/work.h"

/* Restores the launcher's settings and links, switches the set @quirks on, and returns the host. */
struct nic_host *inside_begin(uint32_t quirks);

#define QUIRK(name) (1U << QUIRK_##name)

/* Plugs or unplugs the cable of mlx5_@device. */
void inside_plug(unsigned int device, bool plugged);
struct ibv_context *inside_open(unsigned int device);
