// Package internal has no code. The packages below it are the bus, and this comment is their map.
//
// # Layers
//
// A package imports only those of the layers below its own, and no feature imports another.
// internal/testing/e2e/layers_test.go holds these rules.
//
//   - At the top, sender queues calls, worker runs them, and workflow serves both. backlog, deadletters, history and
//     erasure list and change commands, and inspect gathers what the admin page shows. Only backlog cancels.
//   - Each feature has its own state: control, outcomes, dedupe, flow, gather, expiry, batches, schedules, progress,
//     roster, leases and activity.
//   - The features share some policy: transport, listing, command, meter, records and reminders.
//   - The rest is mechanism: scheduler, the stores sqlq and memq, adapter, migration, sqlpool, driver, wire, codec,
//     encryption, guard, observe, outage and redact.
//
// A database is a dialect of sqlq. It supplies a sqlq.Database, which is its connections and its way to lock and write
// rows, and a sqlq.Dialect, which is its spelling. Leases, shared commits, lists and polling are the same code for all.
//
// # A command's states
//
//	           ┌──────────────── replay ─────────────────┐
//	           ▼                                         │
//	send ─▶ queued ──claim──▶ running ──▶ succeeded      │
//	         ▲  │              │ │ │ └──▶ rejected       │
//	         │  │              │ │ └────▶ dead ──────────┘
//	         │  │              │ ▼          ▲
//	         └──┼── a crash, ──┘ retrying   │
//	            │   or a stop      └─ when it is due, running again
//	            └─ unreadable for too long ─┘
//
// An unfinished command can also be cancelled, or expire. A workflow goes from running to waiting, and back.
//
// In a store, all of this is one row of asyncgen_messages, which keeps its number from the send to the end. A retry and
// a death change that row. The commit that removes it appends a row to asyncgen_history. Cancelling changes the state
// of a row that waits, and flags a row that has a lease. Either way a worker settles it, as it does any other end.
//
// # From the call to the ack
//
// This is a plain send on a database.
//
//  1. A generated producer calls async.Send. Sender.Send makes the message in compose, and enqueue gives it to
//     Transport.Commit as a write.
//  2. Engine.Commit inserts its row, in a commit that it shares with the calls that came at the same time.
//  3. In a worker, the queue's Scheduler is told of the row. gather sets free workers aside, and take has
//     Engine.Exchange lease that many rows.
//  4. queue.Receive passes each message to the router, which calls queue.handle. Consumer.receive reads its facts.
//  5. decide is a pure function from facts to a fate. Here it answers that the command should run.
//  6. Consumer.run waits for any rate of the queue. Runner.try calls the middleware and the method through guard.Run,
//     and describe turns any error into plain data.
//  7. decide is asked again, now with the result. Its fate says what to write, what to reply and what to log.
//  8. Consumer.apply gives the fate to Delivery.Settle, and tries until the store has it. The scheduler's next exchange
//     removes the row and appends to the history, in the commit that leases the next rows. That commit is the ack,
//     so a crash can repeat a command, but cannot lose it.
//
// To add a rule, add a fact and a case to decide, and a row to its table in fate_test.go. The other ways differ so:
//
//   - Under flow control, Flow.Decide takes the place of the exchange in steps 3 and 8.
//   - On a broker, step 2 publishes, and in step 3 Feed.Run takes the message from the subscription. Step 8 writes what
//     must follow, and only then acks.
//   - Beside a store, a write that must be atomic commits there, and the relay forwards its messages to the broker.
//     A command that needs its row, for a ticket, keys, an index, a batch or a tick, stays in the store.
//   - A tx method's transaction also inserts a done mark. Step 8 deletes the mark, unless the ID can come again.
//   - For a member of a batch, step 8 adds to the batch's tally.
//   - A workflow's journal is read before step 6, and each of its steps is a commit under its lease. If it is put
//     aside, step 8 leaves its row with a wait key.
//
// A bus runs one Watermill router, with one handler for each queue. Closing that router would cancel running methods
// and lose their acks, so the bus stops its subscriptions instead, and the router ends after them.
//
// # Glossary
//
// docs/concepts.md has the words that users know. The code has these too:
//
//	row        a command in a store, while it is unfinished or a dead letter
//	record     a small expiring value in the store, which is written only over a lower version
//	write      the messages and records of one send or one settlement
//	topic      a queue's name in the backend, such as shop.heavy
//	claim      to take a row from a store, with a lease
//	turn       one commit of a scheduler, which settles what has ended and claims what can start
//	delivery   one arrival of a message at a worker
//	fate       what becomes of a delivery
//	settle     to store a fate, and to end the lease
//	ack        to tell the backend that it may forget a message
//	release    to give a message back unchanged
//	successor  the message that takes another's place, as for a retry
//	hold       to put back a message that only a newer worker can read
//	done mark  the record that commits with a tx method, so that a second delivery is skipped
//	relay      what forwards the messages of the outbox to the broker
//	round      a turn under flow control, which locks keys, reads their facts, and leases or blocks each row
//	holder     a command that a key has let start
//	waiter     a command that a key has blocked
//	line       all waiters of one key
//	gate       the stored state of a limit or a rate for one key
//	run        one call of a method marked gather=, or what a workflow does under one lease
//	leader     the row that has the worker of a gathered run
//	follower   any other row of that run
//	pack       some members of a batch, staged in a record
//	tally      counts of how commands have ended, which a store adds to in the commit that settles each
//	reminder   a delayed row that has a worker look at a batch or a schedule
//	journal    the recorded steps of a workflow
//	entry      a step's head or its answer in the journal
//	pass       one call of a workflow's method from the top
//	wait key   what a row waits for, so that the commit which brings it can wake the row
package internal
