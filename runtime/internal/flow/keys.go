package flow

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// sequenceScope names the commands that share sequences, and limitScope those that share a limit and a rate.
func sequenceScope(s *command.Spec) string { return cmp.Or(s.Flow.Group, s.Service, s.Name) }
func limitScope(s *command.Spec) string    { return cmp.Or(s.Flow.Group, s.Name) }

// markOf identifies all of a mark that a command's gates depend on. Its numbers are no part of that.
func markOf(s *command.Spec) string {
	var parts []string
	add := func(given bool, kind, scope string, key command.Key) {
		if given {
			parts = append(parts, kind, scope, key.Path)
		}
	}
	f := &s.Flow
	add(f.Order, wire.Order, sequenceScope(s), f.OrderKey)
	add(f.Limit > 0, wire.Limit, limitScope(s), f.LimitKey)
	add(f.Rate > 0, wire.Rate, limitScope(s), f.RateKey)
	add(f.HasTwins(), wire.Unique, s.Name, f.TwinsKey)
	return wire.ShortDigest(parts...)[:8]
}

// Stamp writes a command's gates into its message, in place of any that it had.
// values names the context values that twins have in common.
func Stamp(msg *message.Message, s *command.Spec, keys command.Keys, values []string, now time.Time) {
	f, md := &s.Flow, msg.Metadata
	gate := func(given bool, kind, scope string, key command.Key, text string) wire.Gate {
		delete(md, wire.KeyPrefix+kind)
		if !given {
			return ""
		}
		if key.Path != "" {
			md[wire.KeyPrefix+kind] = wire.KeyText(text)
		}
		return wire.NewGate(kind, scope, text)
	}
	// A replay is older than it looks, a caller that waits would be left without its answer, and a batch
	// without its member or its end.
	isTwin := f.HasTwins() && md[wire.Replays] == "" && md[wire.ReplyTo] == "" && md[wire.Batch] == "" &&
		md[wire.AfterBatch] == ""
	twins := []string{s.Name}
	for _, name := range slices.Sorted(slices.Values(values)) {
		if value, ok := md[wire.ValuePrefix+name]; ok {
			twins = append(twins, name, value)
		}
	}
	if isTwin && f.Debounce > 0 && md[wire.Flow] == "" && md[wire.Due] == "" {
		md[wire.Debounce] = f.Debounce.String()
		wire.SetTime(md, wire.Due, now.Add(f.Debounce))
	}
	md[wire.Flow] = wire.Gates{
		Mark:  markOf(s),
		Order: gate(f.Order, wire.Order, sequenceScope(s), f.OrderKey, keys.Order),
		Limit: gate(f.Limit > 0, wire.Limit, limitScope(s), f.LimitKey, keys.Limit),
		Rate:  gate(f.Rate > 0, wire.Rate, limitScope(s), f.RateKey, keys.Rate),
		// No context value has a line break.
		Unique: gate(isTwin, wire.Unique, strings.Join(twins, "\n"), f.TwinsKey, keys.Twins),
	}.String()
}

// Wants reports whether a command comes under flow control, by its mark or by its call.
func Wants(s *command.Spec, md message.Metadata) bool {
	return s.Flow.IsSet() || wire.LevelIn(md, wire.Normal) != wire.Normal
}

// HasOnlyOrder reports a new command that no worker has to see before it can start.
func HasOnlyOrder(s *command.Spec, md message.Metadata) bool {
	f := &s.Flow
	return f.Order && f.Limit == 0 && f.Rate == 0 && !f.HasTwins() && wire.LevelIn(md, f.Level()) == wire.Normal &&
		md[wire.Due] == "" && md[wire.Deadline] == ""
}
