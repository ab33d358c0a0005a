/* A look at the RoCE packets that reach one of the guest's ends. */
#pragma once

#include "tests/lab/network.h"

/* The traffic class of the next packet of @protocol, RC or UD; or -1 if none comes. */
int capture_traffic_class(enum end end, enum protocol protocol);
