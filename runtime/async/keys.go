package async

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/asyncflow"
	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/gather"
)

func flowOf(f *asyncflow.Spec) command.Flow {
	return command.Flow{
		Group: f.Group, Order: f.Order, SkipDead: f.SkipDead, Unique: f.Unique, Limit: f.Limit, Burst: f.Burst,
		Rate: f.Rate, Debounce: f.Debounce, OrderKey: command.Key(f.OrderKey), LimitKey: command.Key(f.LimitKey),
		RateKey: command.Key(f.RateKey), UniqueKey: command.Key(f.UniqueKey), Priority: int(f.Priority),
		Gather: f.Gather, GatherWait: f.GatherWait,
	}
}

// keysOf returns the text of a call's keys. payload is the JSON of its arguments, and size the bytes that they came in.
func keysOf[R any](
	cmd Command[R], s *command.Spec, size int, payload func() ([]byte, error),
) (texts command.Keys, err error) {
	mark := &s.Flow
	var keys asyncflow.Keys
	if keyed, ok := cmd.(interface {
		AsyncKeys() (asyncflow.Keys, error)
	}); ok {
		keys, err = keyed.AsyncKeys()
	}
	text := func(key command.Key, parts []asyncflow.Part) string {
		list := make([]string, len(parts))
		for i, part := range parts {
			if list[i] = part.Text; len(parts) > 1 {
				list[i] = strings.ReplaceAll(strings.ReplaceAll(part.Text, `\`, `\\`), ",", `\,`)
			}
			if part.Err != nil {
				err = cmp.Or(err, fmt.Errorf("the key %s: %w", key.Path, part.Err))
			}
		}
		return strings.Join(list, ",")
	}
	texts = command.Keys{
		Order:  text(mark.OrderKey, keys.Order),
		Limit:  text(mark.LimitKey, keys.Limit),
		Rate:   text(mark.RateKey, keys.Rate),
		Unique: text(mark.UniqueKey, keys.Unique),
		Signal: text(command.Key{Path: "of signal="}, keys.Signal),
	}
	if err == nil && mark.ComparesArguments() {
		var all []byte
		all, err = payload()
		texts.Unique = string(all)
	}
	if err == nil && mark.Gather > 0 {
		var others []byte
		others, texts.Elements, err = gather.Split(s.Codec, addressOf(cmd))
		texts.Gather = string(others)
		texts.Size = size
	}
	return texts, err
}

// indexesOf returns the value of each of a call's indexes.
func indexesOf[R any](cmd Command[R], indexes command.Indexes) ([]string, error) {
	var parts []asyncflow.Part
	if indexed, ok := cmd.(interface{ AsyncIndexes() []asyncflow.Part }); ok {
		parts = indexed.AsyncIndexes()
	}
	if len(parts) != len(indexes) {
		return nil, errors.New("the message's AsyncIndexes does not fit its AsyncSpec; run go generate")
	}
	values := make([]string, len(parts))
	for i, part := range parts {
		if part.Err != nil {
			return nil, fmt.Errorf("the index %s: %w", indexes[i].Name, part.Err)
		}
		values[i] = part.Text
	}
	return values, nil
}
