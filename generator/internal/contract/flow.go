package contract

import (
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/service"
)

// flow describes a command's flow control. Each key is a list of JSON pointers into the payload.
type flow struct {
	Group    string      `json:"group,omitempty"`
	Order    *order      `json:"order,omitempty"`
	Limit    *limit      `json:"limit,omitempty"`
	Rate     *rate       `json:"rate,omitempty"`
	Unique   *duplicates `json:"unique,omitempty"`
	Priority string      `json:"priority,omitempty"`
	Gather   *gather     `json:"gather,omitempty"`
}

type gather struct {
	Count int    `json:"count"`
	Wait  string `json:"wait"`
}

type order struct {
	// Scope names the commands that share their sequences.
	Scope  string   `json:"scope"`
	Key    []string `json:"key,omitempty"`
	OnDead string   `json:"ondead,omitempty"`
}

type limit struct {
	Count int      `json:"count"`
	Key   []string `json:"key,omitempty"`
}

type rate struct {
	Count int      `json:"count"`
	Per   string   `json:"per"`
	Burst int      `json:"burst,omitempty"`
	Key   []string `json:"key,omitempty"`
}

type duplicates struct {
	Debounce string   `json:"debounce,omitempty"`
	Key      []string `json:"key,omitempty"`
}

func describeFlow(c *service.Command) *flow {
	mark := c.Mark.Options.Flow
	if mark == (directive.Flow{}) {
		return nil
	}
	pointers := func(key service.Key) []string { return pointersOf(c, key) }
	f := &flow{Group: mark.Group, Priority: mark.Priority}
	if mark.Order {
		f.Order = &order{Scope: c.SequenceScope(), Key: pointers(c.Keys.Order), OnDead: mark.OnDead}
	}
	if mark.Limit > 0 {
		f.Limit = &limit{Count: mark.Limit, Key: pointers(c.Keys.Limit)}
	}
	if mark.Rate > 0 {
		f.Rate = &rate{Count: mark.Rate, Per: mark.Per.String(), Burst: mark.Burst, Key: pointers(c.Keys.Rate)}
	}
	if mark.Gather > 0 {
		f.Gather = &gather{Count: mark.Gather, Wait: mark.GatherWait.String()}
	}
	if mark.HasDuplicates() {
		if f.Unique = (&duplicates{Key: pointers(c.Keys.Duplicates)}); mark.Debounce > 0 {
			f.Unique.Debounce = mark.Debounce.String()
		}
	}
	return f
}

func describeExpiry(c *service.Command) string {
	if c.Mark.Options.Expires == 0 {
		return ""
	}
	return c.Mark.Options.Expires.String()
}

func pointersOf(c *service.Command, key service.Key) (list []string) {
	for _, part := range key {
		list = append(list, c.JSONPointer(part))
	}
	return list
}

func (m *message) order() *order {
	if m.Flow == nil {
		return nil
	}
	return m.Flow.Order
}

// sequences refuses a change after which new commands could pass those that wait.
func (c *comparison) sequences(before *message) {
	const drain = "keep it as it was, and give the new one to a new command"
	switch was, now := before.order(), c.after.order(); {
	case was == nil:
	case now == nil:
		c.refuse("keep order", "order was removed, so the commands that wait would run in any order")
	case was.Scope != now.Scope:
		c.refuse("keep the old one with group="+was.Scope, "the scope of its sequences changed from %s to %s, "+
			"so new commands could pass those that wait", was.Scope, now.Scope)
	case !slices.Equal(was.Key, now.Key):
		c.refuse(drain, "the key of its order changed from %s to %s, so new commands could pass those that wait",
			keyName(was.Key), keyName(now.Key))
	case before.queues()[0] != c.after.queues()[0]:
		c.refuse(drain, "it has order and moved to the queue %s, where new commands could pass those that wait",
			c.after.queues()[0])
	}
}

func keyName(pointers []string) string {
	if len(pointers) == 0 {
		return "none"
	}
	var names []string
	for _, pointer := range pointers {
		names = append(names, valueName(pointer))
	}
	return strings.Join(names, ",")
}

// valueName writes a JSON pointer with dots, as other refusals name a value.
func valueName(pointer string) string {
	return strings.NewReplacer("/", ".", "~1", "/", "~0", "~").Replace(strings.TrimPrefix(pointer, "/"))
}
