package directive

import (
	"errors"
	"fmt"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/bounds"
	"github.com/asyncgen/asyncgen/internal/schedule"
)

// Options is what a mark says. A zero field was not given.
type Options struct {
	Name     string
	Was      []string
	Keys     []Key
	Attempts int
	Backoff  []time.Duration
	Timeout  time.Duration
	Queue    string
	// WasQueues has earlier queues, with [MainQueue] for the main one.
	WasQueues []string
	Wait      bool
	Errors    []string
	Tx        bool
	Workflow  bool
	Expires   time.Duration
	// Signal is the key of signal=.
	Signal string
	// Every, Cron, Zone and Instances describe a timer.
	Every     time.Duration
	Cron      string
	Zone      string
	Instances int
	Allow     []string
	Lenient   bool
	// BestEffort accepts a method that returns nothing.
	BestEffort bool
	Flow       Flow
	Indexes    []Index
	// Keep is [KeepNothing] for keep=0.
	Keep time.Duration
}

// IsTimer reports whether the mark has a schedule.
func (o *Options) IsTimer() bool { return o.Every != 0 || o.Cron != "" }

// Key gives a parameter a JSON key other than its name.
type Key struct {
	Param, Key string
}

// MainQueue stands for the queue of a command without queue=.
const MainQueue = "main"

const (
	maxAttempts = 1_000_000
	maxWait     = 10 * year
)

type option struct {
	name string
	// example is a valid value, or empty for a flag.
	example string
	set     func(o *Options, value string) error
}

var table = []option{
	{"name", "mail.Send", func(o *Options, v string) error { return assign(&o.Name, v, wireName) }},
	{"was", "mail.Send,mail.Post", func(o *Options, v string) error { return assignList(&o.Was, v, wireName) }},
	{"keys", "recipient:to", func(o *Options, v string) error { return assignList(&o.Keys, v, key) }},
	{"attempts", "5", func(o *Options, v string) error { return assign(&o.Attempts, v, upTo(maxAttempts)) }},
	{"backoff", "1s,30s,10m", func(o *Options, v string) error { return assign(&o.Backoff, v, waits) }},
	{"timeout", "30s", func(o *Options, v string) error { return assign(&o.Timeout, v, duration) }},
	{"queue", "heavy", func(o *Options, v string) error { return assign(&o.Queue, v, queue) }},
	{"wasqueue", "main,heavy", func(o *Options, v string) error { return assignList(&o.WasQueues, v, earlierQueue) }},
	{"order", "account", func(o *Options, v string) error { return o.Flow.setOrder(v) }},
	{"ondead", "skip", func(o *Options, v string) error { return assign(&o.Flow.OnDead, v, oneOf("hold", "skip")) }},
	{"limit", "2/tenant", func(o *Options, v string) error { return o.Flow.setLimit(v) }},
	{"rate", "10/s/tenant", func(o *Options, v string) error { return o.Flow.setRate(v) }},
	{"burst", "20", func(o *Options, v string) error { return assign(&o.Flow.Burst, v, upTo(bounds.MaxBurst)) }},
	{"group", "stripe", func(o *Options, v string) error { return assign(&o.Flow.Group, v, wireName) }},
	{"unique", "doc", func(o *Options, v string) error { return o.Flow.setUnique(v) }},
	{"debounce", "30s/doc", func(o *Options, v string) error { return o.Flow.setDebounce(v) }},
	{"priority", "high", func(o *Options, v string) error { return assign(&o.Flow.Priority, v, oneOf("high", "low")) }},
	{
		"index",
		"invoice,customer:req.BuyerID",
		func(o *Options, v string) error { return assign(&o.Indexes, v, indexes) },
	},
	{"keep", "90d", func(o *Options, v string) error { return assign(&o.Keep, v, keep) }},
	{"wait", "", func(o *Options, _ string) error { o.Wait = true; return nil }},
	{
		"errors",
		"ErrFull,*SeatError,database/sql.ErrNoRows",
		func(o *Options, v string) error { return assignList(&o.Errors, v, errorName) },
	},
	{"tx", "", func(o *Options, _ string) error { o.Tx = true; return nil }},
	{"workflow", "", func(o *Options, _ string) error { o.Workflow = true; return nil }},
	{"signal", "order", func(o *Options, v string) error { return assign(&o.Signal, v, flowKey) }},
	{"gather", "500/1s", func(o *Options, v string) error { return o.Flow.setGather(v) }},
	{"expires", "5m", func(o *Options, v string) error { return assign(&o.Expires, v, expiry) }},
	{"every", "5m", func(o *Options, v string) error { return assign(&o.Every, v, duration) }},
	{"cron", `"30 6 * * MON-FRI"`, func(o *Options, v string) error { return assign(&o.Cron, v, cron) }},
	{"zone", "Europe/Berlin", func(o *Options, v string) error { return assign(&o.Zone, v, zone) }},
	{
		"instances",
		"4",
		func(o *Options, v string) error { return assign(&o.Instances, v, upTo(schedule.MaxInstances)) },
	},
	{"allow", "attrs", func(o *Options, v string) error { return assignList(&o.Allow, v, errorName) }},
	{"lenient", "", func(o *Options, _ string) error { o.Lenient = true; return nil }},
	{"besteffort", "", func(o *Options, _ string) error { o.BestEffort = true; return nil }},
}

func expiry(s string) (time.Duration, error) {
	d, err := duration(s)
	if err == nil && d > 10*year {
		return 0, errors.New("give at most ten years")
	}
	return d, err
}

// mayBeBare reports an option that has a meaning with no value too.
func (opt option) mayBeBare() bool { return opt.name == "order" || opt.name == "unique" }

func optionNames() []string {
	var names []string
	for _, opt := range table {
		names = append(names, opt.name)
	}
	return names
}

func assign[T any](field *T, text string, parse func(string) (T, error)) error {
	value, err := parse(text)
	if err == nil {
		*field = value
	}
	return err
}

func assignList[T comparable](field *[]T, text string, parse func(string) (T, error)) error {
	var list []T
	for entry := range strings.SplitSeq(text, ",") {
		value, err := parse(entry)
		if err != nil {
			return err
		}
		if slices.Contains(list, value) {
			return fmt.Errorf("%s is listed twice; list it once", entry)
		}
		list = append(list, value)
	}
	*field = list
	return nil
}

var (
	wireNamePattern  = regexp.MustCompile(`^[\pL\pN_./:@-]{1,200}$`)
	keyPattern       = regexp.MustCompile(`^[\pL\p{Nd}_$@][\pL\p{Nd}_$@.-]*$`)
	queuePattern     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,50}$`)
	errorNamePattern = regexp.MustCompile(`^\*?([\pL\pN_][\pL\pN_./~+-]*\.)?[\pL_][\pL\p{Nd}_]*$`)
)

func wireName(s string) (string, error) {
	if !wireNamePattern.MatchString(s) {
		return "", errors.New("a name has 1 to 200 letters, digits and any of _ . / : @ -")
	}
	return s, nil
}

func key(s string) (Key, error) {
	param, key, _ := strings.Cut(s, ":")
	if !token.IsIdentifier(param) || !keyPattern.MatchString(key) {
		return Key{}, errors.New("give a parameter, a colon, and a key of letters, digits and any of _ $ @ . -")
	}
	return Key{Param: param, Key: key}, nil
}

func upTo(limit int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < 1 || n > limit {
			return 0, fmt.Errorf("give a whole number from 1 to %d", limit)
		}
		return n, nil
	}
}

func cron(s string) (string, error) { return s, schedule.CheckCron(s) }

func zone(s string) (string, error) {
	if _, err := schedule.Zone(s); err != nil {
		return "", fmt.Errorf("%w; give an IANA name", err)
	}
	return s, nil
}

// waits may repeat one, which no other list may.
func waits(s string) (list []time.Duration, err error) {
	for entry := range strings.SplitSeq(s, ",") {
		d, err := duration(entry)
		if err != nil {
			return nil, err
		}
		if d > maxWait {
			return nil, errors.New("a wait is at most ten years")
		}
		list = append(list, d)
	}
	return list, nil
}

func queue(s string) (string, error) {
	switch {
	case !queuePattern.MatchString(s):
		return "", errors.New("a queue's name has 1 to 50 ASCII letters, digits, _ or -")
	case slices.Contains([]string{MainQueue, "dead", "outbox"}, s):
		return "", errors.New("that name is reserved; leave the option out for the main queue, or choose another")
	}
	return s, nil
}

func earlierQueue(s string) (string, error) {
	if _, err := queue(s); err != nil && s != MainQueue {
		return "", errors.New("give main, or a name that queue= had")
	}
	return s, nil
}

func errorName(s string) (string, error) {
	if !errorNamePattern.MatchString(s) || strings.Contains(s, "..") {
		return "", fmt.Errorf("%q is not a Go name; list names with commas between them", s)
	}
	return s, nil
}
