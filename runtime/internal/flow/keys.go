package flow

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/internal/bounds"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// sequenceScope names the commands that share sequences, and limitScope those that share a limit and a rate.
func sequenceScope(s *command.Spec) string { return cmp.Or(s.Flow.Group, s.Service, s.Name) }
func limitScope(s *command.Spec) string    { return cmp.Or(s.Flow.Group, s.Name) }

// markOf identifies all of a mark that a row's keys depend on. Its numbers are no part of that.
func markOf(s *command.Spec) string {
	f := &s.Flow
	if !f.IsSet() {
		return ""
	}
	parts := []string{strconv.Itoa(int(f.Level()))}
	add := func(given bool, kind, scope string, key command.Key) {
		if given {
			parts = append(parts, kind, scope, key.Path)
		}
	}
	add(f.Order, wire.Order, sequenceScope(s), f.OrderKey)
	add(f.Limit > 0, wire.Limit, limitScope(s), f.LimitKey)
	add(f.Rate > 0, wire.Rate, limitScope(s), f.RateKey)
	add(f.HasDuplicates(), wire.Unique, s.Name, f.UniqueKey)
	add(f.Gather > 0, wire.Gather, s.Name, command.Key{})
	return wire.ShortDigest(parts...)[:8]
}

// KeysOf returns the keys of a command of a service, and writes their texts into its metadata, for a search.
// values names the context values that duplicates, and the calls of a run, have in common.
func KeysOf(service string, s *command.Spec, md message.Metadata, texts command.Keys, values []string) driver.Keys {
	f := &s.Flow
	key := func(given bool, kind, scope string, key command.Key, text string) string {
		delete(md, wire.KeyPrefix+kind)
		if !given {
			return ""
		}
		if key.Path != "" {
			md[wire.KeyPrefix+kind] = wire.KeyText(text)
		}
		return wire.FlowKey(kind, service, wire.ShortDigest(scope, text))
	}
	// A replay is older than it looks, a caller that waits would be left without its answer, and a batch
	// without its member or its end.
	isStepped := wire.Count(md, wire.Steps) > 0
	isDuplicate := f.HasDuplicates() && !isStepped && md[wire.Replays] == "" && md[wire.ReplyTo] == "" &&
		md[wire.Batch] == "" && md[wire.AfterBatch] == ""
	scope := []string{s.Name}
	for _, name := range slices.Sorted(slices.Values(values)) {
		if value, ok := md[wire.ValuePrefix+name]; ok {
			scope = append(scope, name, value)
		}
	}
	keys := driver.Keys{
		Mark:  markOf(s),
		Order: key(f.Order, wire.Order, sequenceScope(s), f.OrderKey, texts.Order),
		Limit: key(f.Limit > 0, wire.Limit, limitScope(s), f.LimitKey, texts.Limit),
		Rate:  key(f.Rate > 0 && !isStepped, wire.Rate, limitScope(s), f.RateKey, texts.Rate),
		// No context value has a line break.
		Unique:    key(isDuplicate, wire.Unique, strings.Join(scope, "\n"), f.UniqueKey, texts.Unique),
		Priority:  int(wire.Normal - wire.LevelIn(md, f.Level())),
		Debounced: isDuplicate && f.Debounce > 0 && md[wire.Due] == "",
	}
	if f.Gather > 0 {
		keys.Gather = wire.FlowKey(wire.Gather, service, wire.ShortDigest(append(scope, texts.Gather)...))
		// A call with no element still takes room.
		keys.Elements = min(max(texts.Elements, 1), bounds.MaxGather+1)
		keys.Size = texts.Size
	}
	return keys
}

// HideArguments puts their digest in the place of arguments that are the key of duplicates or of a run,
// if there is a cipher.
func HideArguments(
	ctx context.Context, box *encryption.Box, service string, mark *command.Flow, texts *command.Keys,
) (err error) {
	if box.Cipher != nil && mark.ComparesArguments() {
		texts.Unique, err = box.Digest(ctx, service, []byte(texts.Unique))
	}
	if box.Cipher != nil && mark.Gather > 0 {
		texts.Gather, err = box.Digest(ctx, service, []byte(texts.Gather))
	}
	return err
}

// Wants reports whether a command comes under flow control, by its mark or by its call.
func Wants(s *command.Spec, md message.Metadata) bool {
	return s.Flow.IsSet() || wire.LevelIn(md, wire.Normal) != wire.Normal
}

// Fits reports whether a row has the keys that this process's mark would give it.
func (f *Flow) Fits(route *command.Route, r *driver.Row) bool {
	return r.Mark == f.ruleOf(route.Name).mark
}

// namesOf lists a row's keys.
func namesOf(k *driver.Keys) []string {
	if !k.IsKeyed() {
		return nil
	}
	names := []string{k.Order, k.Limit, k.Rate, k.Unique, k.Gather}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
