// Package flow decides when a command may start, by its sequence, its limit, its rate, its twins and its priority.
//
// A sender only inserts a row into the queue's inbox, with the names of the gates that the command has to pass.
// So a user's transaction takes no lock.
// Everything else happens in a round: one transaction of a worker, under a lock of the whole service.
// It takes in the commands that have ended and those that have arrived, and leases those that may start.
//
//	inbox ─▶ twins ─▶ order ─▶ both ─▶ limit ─▶ rate ─▶ ready ─▶ running
//	                    │        │       │        │
//	                    ▼        ▼       ▼        ▼
//	                 the gate's line, until a holder leaves
//
// A command that a gate refuses moves to that gate's line, where no round sees it until a holder leaves.
// These rules hold:
//
//  1. Only a round changes a gate, or takes a command out of a line. So no two rounds admit on the same facts, and a
//     command that arrives as its predecessor ends is seen by one round or the next.
//  2. The inbox is always read from its start, and so is its other half, the sent topic. So no command passes one
//     that had committed before it was sent.
//  3. A holder is only the number of a row. Whatever ends, cancels or puts back a row outside a round leaves that
//     row or a wake for the next, in the same commit. A sweep finds what was deleted by hand.
//  4. A line is never left with room at its gate, unless a wake is stored for it.
//  5. A gate with no holder and no line has no record, once its rate is at rest.
package flow
