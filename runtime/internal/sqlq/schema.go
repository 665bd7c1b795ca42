package sqlq

// This file describes the tables, which the tables.sql of each database creates. [driver.Row] has each column of a
// message in Go, and the package wire has the metadata and the records.
//
//	asyncgen_schema         the schema's version, and the store's ID
//	asyncgen_messages       each unfinished command and each dead letter; also the outbox, reminders and replies
//	asyncgen_history        each command that has ended and is remembered, other than a dead letter
//	asyncgen_steps          the journal of each workflow that has a row in one of those two
//	asyncgen_gates          for each limit and rate in use, how many commands run and what has been spent;
//	                        for a gather key, the elements that wait
//	asyncgen_cancellations  the rows that were cancelled while they had a lease, since a lock on such a row would stop
//	                        its renewal
//	asyncgen_state          the records. A key that starts with /receipt/ is the store's own, and tells a sender
//	                        whether a commit has happened whose answer was lost
//	asyncgen_payloads       on SQLite, large payloads, so that a change of their row does not write them again.
//	                        That row's payload is empty
//
// asyncgen_messages has these columns:
//
//	seq                     the row's number, which gives the order of sending and never changes
//	topic                   its queue. "<Queue>.outbox" has the messages for the broker's topic in target, and
//	                        "<Queue> reminders" a row for each schedule and each finished batch
//	state                   a [driver.State]: 0 cancelled; 1 a callback; 2, 3 and 4 ready or running, at high, normal
//	                        and low priority; 5 yet to meet its duplicates; 6 blocked by a key; 7 a ticket whose
//	                        message an earlier release has given to a broker; 8 dead
//	due, token              when it can next be claimed. A leased row has a token, and its lease ends at due
//	command, metadata       its name, and the other keys of its metadata as a URL query
//	own, once               it stays in the store beside a broker; no other message has its ID
//	order_key, limit_key,   digests of its keys, and of the mark that they were made by
//	rate_key, unique_key,
//	mark
//	gather_key, elements,   a digest of what the calls of one run share; the call's elements and bytes
//	size
//	expires_at              when it expires, or -1 once it has
//	line                    the key that it waits for, or the limit within which it runs
//	turn                    -1 if it holds its sequence, or the time for which a delayed command was sent
//	index1 to index3        its values of index=. "?" marks a row from another sender, which no worker has written yet
//	wait_key                for a signal, a digest of its key; for a workflow, the signal, call or time it waits for
//	stepped, cancelling     a workflow has steps; it runs on to compensate
//	caller                  the workflow that has sent it, if an erasure can reach that workflow
//	erased                  it has lost its arguments, and only waits for a worker to end it
//
// docs/wire-format.md has the columns of asyncgen_history that users read. These are the others:
//
//	kind, seq               a number for its service, topic, command and state together; with kind and ended, its key
//	ticket_until            until when Track finds it
//	limited                 whether Config.HistoryLimit applies
//	journal, steps          for a workflow, the name of its journal and the number of its steps
//
// asyncgen_steps has these:
//
//	journal                 the sent and seq of the workflow's row, in base 36
//	number                  twice the number of the step, and one more for an answer that came later
//	head                    JSON with the step's kind, names and times, or the answer's state
//	body                    JSON as in a reply, with a command's arguments, a signal's key, or the outcome
//	service, index1 to 3    those of the command that the body is from
//	erased                  an erasure has emptied the body
