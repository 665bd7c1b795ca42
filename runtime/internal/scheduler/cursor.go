package scheduler

import (
	"math"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

const (
	// maxLookAhead bounds the rows that one claim looks at.
	maxLookAhead = 2000
	// A claim comes back for rows that it has passed over after a pause that doubles, between these.
	minReturn, maxReturn = 2 * time.Millisecond, 250 * time.Millisecond
)

// Progress is how far one claim has come.
type Progress struct {
	// Last is the place of the last row that needs no other look, or zero if there was none.
	Last driver.Place
	// More says that there may be due rows after that.
	More bool
	// Passed, unless it is zero, is the place of the first row that was left since another round had its key.
	Passed driver.Place
	// Idle counts the rows that did not start, and so have used no worker.
	Idle int
	// Blocked counts those of them that now wait for a key.
	Blocked map[driver.Crowd]int
}

// cursor is where the next claim of one state starts. It goes on from the last row that was taken, since a database's
// index keeps the entry of each deleted row until a vacuum, and an old snapshot keeps it for as long as that is open.
type cursor struct {
	state driver.State
	at    driver.Place
	// wanted says that rows may be due, none of them before at or floor.
	wanted bool
	floor  int64
	// lookAhead is how many rows to look at beyond those that can start.
	lookAhead int
	// returnTo is the due time of rows that were passed over, and returnAt when to come back for them, or zero.
	returnTo int64
	returnAt time.Time
	pause    time.Duration

	// shortcutFrom is where the claims began to pass over the commands that have flow control, or nil.
	shortcutFrom *driver.Place

	scout scout
}

func newCursor(state driver.State) *cursor {
	return &cursor{
		state: state, at: driver.Start(), wanted: true, floor: math.MaxInt64,
		scout: scout{at: driver.Start(), wanted: true},
	}
}

// want says that there may be a row with that due time.
func (c *cursor) want(due int64) {
	c.wanted = true
	c.scout.wanted = true
	c.floor = min(c.floor, due)
}

// comeBack wants the rows that were passed over, if it is time. Otherwise it returns how long that is off.
func (c *cursor) comeBack() time.Duration {
	if c.returnAt.IsZero() {
		return driver.Forever
	}
	if wait := time.Until(c.returnAt); wait > 0 {
		return wait
	}
	c.returnAt = time.Time{}
	c.want(c.returnTo)
	return driver.Forever
}

// begin returns where a claim is to start. A notice that comes during the claim asks for another.
func (c *cursor) begin() driver.Place {
	if c.floor <= c.at.Due {
		c.at = driver.Place{Due: c.floor}
	}
	c.wanted = false
	c.floor = math.MaxInt64
	return c.at
}

// takeShortcut follows begin.
func (c *cursor) takeShortcut() {
	if c.shortcutFrom == nil || c.at.Compare(*c.shortcutFrom) < 0 {
		c.shortcutFrom = new(c.at)
	}
}

// endShortcut has the next claim go back for whatever was passed over.
func (c *cursor) endShortcut() {
	if c.shortcutFrom != nil {
		c.want(c.shortcutFrom.Due)
		c.shortcutFrom = nil
	}
}

func (c *cursor) advance(p Progress) {
	if p.Last != (driver.Place{}) {
		c.at = p.Last
	}
	c.wanted = c.wanted || p.More
	c.lookAhead = 0
	if p.More {
		c.lookAhead = min(4*p.Idle, maxLookAhead)
	}
	switch {
	case p.Passed == driver.Place{} && c.returnAt.IsZero():
		c.pause = 0
	case p.Passed == driver.Place{}:
	case c.returnAt.IsZero():
		c.pause = min(max(2*c.pause, minReturn), maxReturn)
		c.returnTo = p.Passed.Due
		c.returnAt = time.Now().Add(driver.Jitter(c.pause, driver.Chance("", time.Now())))
	default:
		c.returnTo = min(c.returnTo, p.Passed.Due)
	}
}
