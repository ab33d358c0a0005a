/* Cards that travel in pieces, and the roster in which their owners are found. */
#include <stdlib.h>
#include <string.h>

#include "providers/tandem/address.h"
#include "providers/tandem/card_pieces.h"
#include "providers/tandem/roster.h"
#include "tests/support/runner.h"

#define PEERS 2000

static unsigned int dice;

/* No two editions have a rail's address in common. */
static struct card edition(unsigned int number)
{
	struct card card = { .incarnation = 7, .edition = number, .rail_count = number };

	for (unsigned int i = 0; i < number; i++) {
		card.rails[i].kind = 1;
		memset(card.rails[i].address, (int)(16 * number + i), RAIL_ADDRESS_SIZE);
	}
	return card;
}

static void pieces_of_several_editions_never_mix(void)
{
	for (unsigned int latest = 1; latest <= MAX_RAILS; latest++) {
		struct card_assembly assembly = { 0 };
		struct card known = edition(0);

		for (int sent = 0; known.edition < latest; sent++) {
			struct card card = edition(1 + rand_r(&dice) % MIN(latest, 1U + sent / 20));
			struct message piece =
				card_piece(&card, rand_r(&dice) % card_piece_count(&card));

			REQUIRE(sent < 100000);
			if (!card_assemble(&assembly, &piece))
				continue;
			REQUIRE(!memcmp(&assembly.card, &card, sizeof(card)));
			REQUIRE(card_succeeds(&card, &known) == (card.edition > known.edition));
			known = card;
		}
	}
}

static void malformed_pieces_are_refused(void)
{
	struct card_assembly assembly = { 0 };
	struct card card = edition(2);
	struct message piece = card_piece(&card, 0);

	for (piece.path = card_piece_count(&(struct card){ .rail_count = MAX_RAILS }); piece.path;
	     piece.path *= 2)
		CU_ASSERT(!card_assemble(&assembly, &piece) && !assembly.present);
	card.rail_count = MAX_RAILS + 1;
	for (unsigned int i = 0; i < card_piece_count(&card); i++) {
		piece = card_piece(&card, i);
		CU_ASSERT(!card_assemble(&assembly, &piece));
	}
}

static void a_later_edition_cannot_take_back_a_rail_or_an_address(void)
{
	struct card known = edition(2), wrong[5];

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		wrong[i] = edition(3);
	CU_ASSERT(card_succeeds(&wrong[0], &known));
	wrong[0].rail_count = 1;
	wrong[1].rails[1].kind++;
	wrong[2].address.port++;
	wrong[3].incarnation++;
	wrong[4].host++;
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		CU_ASSERT(!card_succeeds(&wrong[i], &known));
}

static struct card cards[PEERS];
static struct roster_entry entries[PEERS];
static bool listed[PEERS];

/* Few enough that many share an address. Some are known by GID or LID alone. */
static struct card some_card(void)
{
	struct interface door = { .address = ipv4_mapped(htonl(0x0a000001 + rand_r(&dice) % 40)) };
	const struct interface *doors[] = { &door };
	struct address_owner owner = { .device = rand_r(&dice) % 2,
				       .infiniband = rand_r(&dice) % 2 };
	struct card card = { .address = address_make(owner, doors, 1) };
	int kind = rand_r(&dice) % 4;

	card.address.port = 18600 + rand_r(&dice) % 8;
	if (kind == 0)
		card.address.lid = 0;
	else if (kind == 1)
		memset(card.address.gid, 0, sizeof(card.address.gid));
	else
		card.incarnation = 1 + rand_r(&dice) % PEERS;
	return card;
}

#define MISSED(find, key, condition)                                                \
	({                                                                          \
		int found = 0;                                                      \
		for (struct roster_entry *entry = find(&roster, key, NULL); entry;  \
		     entry = find(&roster, key, entry), found++) {                  \
			const struct card *each = entry->card;                      \
			REQUIRE(listed[entry - entries] && (condition));            \
		}                                                                   \
		for (const struct card *each = cards; each < cards + PEERS; each++) \
			found -= listed[each - cards] && (condition);               \
		found;                                                              \
	})

static void the_roster_finds_what_a_search_of_all_would(void)
{
	struct roster roster = { 0 };

	for (int step = 0; step < 3 * PEERS; step++) {
		int slot = rand_r(&dice) % PEERS;
		struct card wanted = some_card();
		const struct address *address = &wanted.address;

		if (listed[slot]) {
			roster_remove(&roster, &entries[slot]);
		} else {
			cards[slot] = some_card();
			REQUIRE(roster_add(&roster, &entries[slot], &cards[slot]));
		}
		listed[slot] = !listed[slot];
		REQUIRE(!MISSED(roster_at, address, address_matches(address, &each->address)));
		if (!wanted.incarnation)
			continue;
		REQUIRE(!MISSED(roster_naming, address, address_matches(&each->address, address)));
		REQUIRE(!MISSED(roster_with, wanted.incarnation,
				each->incarnation == wanted.incarnation));
	}
	roster_destroy(&roster);
}

static const struct test_case cases[] = {
	TEST_CASE(pieces_of_several_editions_never_mix),
	TEST_CASE(malformed_pieces_are_refused),
	TEST_CASE(a_later_edition_cannot_take_back_a_rail_or_an_address),
	TEST_CASE(the_roster_finds_what_a_search_of_all_would),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
