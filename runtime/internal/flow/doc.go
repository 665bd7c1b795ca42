// Package flow decides when a command may start, by its sequence, its limit, its rate, its duplicates and its priority.
//
// A sender only inserts a row, with the keys that its mark gives it. So a user's transaction takes no lock and
// decides nothing. All decisions are made in a round, which is one transaction of a worker. It locks the first due rows
// and their keys, reads the facts of those keys, and then leases or blocks each row.
// Settling a row is part of a round too.
//
// # States
//
//	           ┌─ a newer duplicate ─▶ cancelled
//	insert ─▶ new ─▶ ready ─▶ leased ─▶ removed, or dead
//	                 │   ▲      │
//	                 ▼   │      └─▶ ready again, for a retry
//	                blocked
//
// Only a row with a unique key is inserted as new, so that it meets its duplicates at once, and one with a gather key,
// so that it is counted. gather.go has the rest of that.
//
// A ready row that is due is checked against its sequence, its limit and its rate, in that order. The first that
// refuses makes it a waiter in that key's line, where no claim sees it. A round that has the key unblocks the best
// waiters for which there is room.
//
// An unblocked waiter has reserved nothing. It keeps newcomers from passing it, and is checked again at its start.
// Only a row that starts becomes a holder: of its sequence until it ends, and of its limit until its lease is settled.
//
// # Locks
//
//  1. A round waits for no lock. It passes over a row or a key that another transaction has, and comes back later.
//     So work on one key never waits for another key, and no two rounds can deadlock.
//  2. A key's facts are read after its lock was taken. So a round sees all that the lock's last holder did.
//  3. Only a round that has a key's lock blocks a row for it, unblocks one, starts one, or settles one. So a row that
//     is blocked just as its holder ends is seen by one of those two rounds.
//  4. A round changes only rows that it has locked. Payloads are read after the commit.
//  5. What cancels or reschedules a row outside a round leaves it cancelled or new, with its keys, for a round to find.
//     A sweep finds what was deleted by hand, and has changed numbers apply to the waiters.
package flow
