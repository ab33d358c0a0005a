#include "tests/verbs/check.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char row[128];

void name_row(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(row, sizeof(row), format, arguments);
	va_end(arguments);
}

void forget_row(void)
{
	row[0] = '\0';
}

void fail_at(struct place place, const char *format, ...)
{
	int error = errno;
	va_list arguments;

	printf("  %s%s", row, row[0] ? ": " : "");
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	forget_row();
	errno = error;
	test_abandon(place.file, place.line, "the expectation");
}

void require_equal(struct place place, const char *what, long long actual, long long expected)
{
	REQUIRE_AT(place, actual == expected, "%s is %lld, not %lld", what, actual, expected);
}
