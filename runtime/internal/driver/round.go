package driver

// Round is one short transaction, in which flow control locks keys and rows, reads, and then
// changes what it has locked.
// It waits for no lock: what another transaction has is left out.
type Round interface {
	// Look may be called several times. The locks last until the round ends.
	Look(Look) (Facts, error)
	// Commit makes all of the changes or none, and returns the new leases in the order of Changes.Leases.
	// The round's context does not interrupt it. The payloads are read after the locks are gone.
	Commit(Changes) ([]*Lease, error)
}

// Look asks for several things at once.
type Look struct {
	// Seqs names rows to read, and to lock if that is possible.
	Seqs []int64
	// Claims each lock the first due rows of a state that no other transaction has.
	Claims []Claim
	// Keys names those to lock. All that follows is read afterwards, and so shows what each key's last holder did.
	Keys []string
	// Gates names the limits and rates whose rows are to be read.
	Gates []string
	// Sequences each ask for a key's first rows that are not delayed, and for its first rows that are.
	Sequences []Head
	// Duplicates each ask for a key's last rows.
	Duplicates []Head
	// Members each ask for the first rows of a gather key that have no lease, and whose StartAt is between From and
	// now. A store may lock them unasked.
	Members []Head
	// Waiters each ask for the first rows of a line and a topic, at each priority.
	// Holders each ask for all rows of a line.
	Waiters []Head
	Holders []string
}

// Head is some rows of a key.
type Head struct {
	Key string
	// Topic is set for waiters.
	Topic string
	// From is set for members.
	From  int64
	Limit int
}

// Facts is the answer to a [Look]. It leaves out what does not exist.
type Facts struct {
	Now int64
	// Keys has those that are now locked.
	Keys  []string
	Gates []Gate
	// Claimed has the rows of each claim, in order. Rows has all others, in no order, and may repeat some.
	// A store may lock a key's blocked rows unasked, which saves a later look.
	Claimed [][]Row
	Rows    []Row
}

// Gate is the state of one limit or rate, for one key, or the count of a gather key.
// Its times are as those of a [Row].
type Gate struct {
	Key string
	// Running counts the holders of a limit, or the elements that wait to be gathered.
	Running int
	// Spent is when a rate has its whole burst again, if one start takes Interval nanoseconds.
	Spent, Interval int64
	// Starter identifies the clock that timed a rate's last start, which may be off by as much as Doubt.
	Starter, Doubt int64
	// SnoozedUntil is set from a SnoozeAll until a later try has ended without one. Probe is the row of that try.
	SnoozedUntil, Probe int64
	// PassedNormal and PassedLow count how often in a row a better priority was served while that one waited.
	PassedNormal, PassedLow int
	// Topics has those that may have waiters, with spaces between them.
	Topics string
	// Expires is when the store may forget the gate.
	Expires int64
}

// Changes are those of one [Round]. Each row in them is locked.
type Changes struct {
	Update []Change
	// Leases are updates that also give their rows a lease.
	Leases []Change
	// Writes have been checked: each lease is held, and a row that stays is in Update. Their records are written
	// where the rule of [Record] allows, and no conflict is reported.
	Writes []Write
	Gates  []Gate
	// Tell has what other processes should look at soon.
	Tell []Notice
}

// IsEmpty reports whether c would write nothing.
func (c *Changes) IsEmpty() bool { return len(c.Update)+len(c.Leases)+len(c.Writes)+len(c.Gates) == 0 }
