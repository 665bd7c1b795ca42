package async

import (
	"cmp"
	"encoding"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
)

// Flow is the options of a mark that say when a command may start. Generated code fills it in.
type Flow struct {
	// Group names the commands that share their sequences, limit and rate.
	Group string
	// Order makes a sequence of the commands with one OrderKey. SkipDead lets that go on past this command's dead letter.
	Order    bool
	OrderKey Key
	SkipDead bool
	// Limit bounds the commands with one LimitKey that run at once.
	Limit    int
	LimitKey Key
	// Rate bounds the tries a second for one RateKey. The default Burst is a tenth of a second's worth, and at least 1.
	Rate    float64
	Burst   int
	RateKey Key
	// Unique has only the newest of the waiting commands with one TwinsKey run. Debounce does too, and delays that.
	Unique   bool
	Debounce time.Duration
	TwinsKey Key
	Priority PriorityLevel
}

// Key describes a key of [Flow]. The zero value is one key for all calls, or for twins all arguments.
type Key struct {
	// Path is as the mark has it, and Type names the types of its parts.
	Path, Type string
}

func (f *Flow) internal() command.Flow {
	return command.Flow{
		Group: f.Group, Order: f.Order, SkipDead: f.SkipDead, Unique: f.Unique, Limit: f.Limit, Burst: f.Burst, Rate: f.Rate, Debounce: f.Debounce,
		OrderKey: command.Key(f.OrderKey), LimitKey: command.Key(f.LimitKey), RateKey: command.Key(f.RateKey), TwinsKey: command.Key(f.TwinsKey),
		Priority: int(f.Priority),
	}
}

// Keys has the parts of each key of one call. A generated message whose mark has a key returns them from its method AsyncKeys.
type Keys struct{ Order, Limit, Rate, Twins []KeyPart }

// KeyPart is a parameter or a field, as text. Generated code makes them.
type KeyPart struct {
	text string
	err  error
}

// StringKey returns the part that is a string.
func StringKey[T ~string](value T) KeyPart { return KeyPart{text: string(value)} }

// IntKey returns the part that is an integer, in decimal.
func IntKey[T ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr](value T) KeyPart {
	if value < 0 {
		return KeyPart{text: strconv.FormatInt(int64(value), 10)}
	}
	return KeyPart{text: strconv.FormatUint(uint64(value), 10)}
}

// BoolKey returns the part that is true or false.
func BoolKey[T ~bool](value T) KeyPart { return KeyPart{text: strconv.FormatBool(bool(value))} }

// TextKey returns the part that has a MarshalText method.
func TextKey(value encoding.TextMarshaler) KeyPart {
	text, err := value.MarshalText()
	return KeyPart{string(text), err}
}

// NilKey returns the error for a call that has a nil on the path to a key.
func NilKey(path string) error {
	return fmt.Errorf("%s is nil, and the command's mark takes a key from it", path)
}

// keysOf returns the text of a call's keys. payload is the JSON of its arguments.
func keysOf[R any](cmd Command[R], mark *command.Flow, payload func() ([]byte, error)) (texts command.Keys, err error) {
	var keys Keys
	if keyed, ok := cmd.(interface{ AsyncKeys() (Keys, error) }); ok {
		keys, err = keyed.AsyncKeys()
	}
	text := func(key command.Key, parts []KeyPart) string {
		list := make([]string, len(parts))
		for i, part := range parts {
			if list[i] = part.text; len(parts) > 1 {
				list[i] = strings.ReplaceAll(strings.ReplaceAll(part.text, `\`, `\\`), ",", `\,`)
			}
			if part.err != nil {
				err = cmp.Or(err, fmt.Errorf("the key %s: %w", key.Path, part.err))
			}
		}
		return strings.Join(list, ",")
	}
	texts = command.Keys{
		Order: text(mark.OrderKey, keys.Order), Limit: text(mark.LimitKey, keys.Limit), Rate: text(mark.RateKey, keys.Rate), Twins: text(mark.TwinsKey, keys.Twins),
	}
	if err == nil && mark.HasTwins() && mark.TwinsKey.Path == "" {
		var all []byte
		all, err = payload()
		texts.Twins = string(all)
	}
	return texts, err
}
