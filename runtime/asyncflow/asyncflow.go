// Package asyncflow is how generated code tells the bus of a mark's order=, limit=,
// rate=, unique, debounce=, gather=, priority=, signal= and index=. Only generated code imports it:
// to use those options, write them in a mark.
package asyncflow

import (
	"encoding"
	"fmt"
	"strconv"
	"time"
)

// Spec is the options of a mark that say when a command may start.
type Spec struct {
	// Group names the commands that share their sequences, limit and rate.
	Group string
	// Order makes a sequence of the commands with one OrderKey.
	// SkipDead lets that go on past this command's dead letter.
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
	// Unique has only the newest of the waiting commands with one UniqueKey run. Debounce does too, and delays that.
	Unique    bool
	Debounce  time.Duration
	UniqueKey Key
	Priority  Priority
	// Gather is the number of elements that make a run, and GatherWait how long a call waits for them.
	Gather     int
	GatherWait time.Duration
}

// Priority is the value of priority=. Zero is a mark without one.
type Priority int

// These are the priorities that a mark can have.
const (
	Low  Priority = -1
	High Priority = 1
)

// Key describes a key of a mark. The zero value is one key for all calls, or as a UniqueKey all arguments.
type Key struct {
	// Path is as the mark has it, and Type names the types of its parts.
	Path, Type string
}

// Keys has the parts of each key of one call.
// A generated message whose mark has a key returns them from its method AsyncKeys.
type Keys struct{ Order, Limit, Rate, Unique, Signal []Part }

// Index is one entry of index=. The generated message has a method AsyncIndexes, which returns a [Part] for each
// entry, in order. A part is zero if there is a nil on the path to its value.
type Index struct {
	// Name is shared by the commands that have the index. Pointer is the JSON pointer to its value in the arguments.
	Name, Pointer string
}

// Part is one part of a key: a parameter or a field as text, or the error that kept it from becoming text.
type Part struct {
	Text string
	Err  error
}

// String returns a Part whose text is a string as it is.
func String[T ~string](value T) Part { return Part{Text: string(value)} }

// Int returns a Part whose text is an integer in decimal.
func Int[T ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr](
	value T,
) Part {
	if value < 0 {
		return Part{Text: strconv.FormatInt(int64(value), 10)}
	}
	return Part{Text: strconv.FormatUint(uint64(value), 10)}
}

// Bool returns a Part whose text is "true" or "false".
func Bool[T ~bool](value T) Part { return Part{Text: strconv.FormatBool(bool(value))} }

// Text returns a Part whose text is what the MarshalText method of value writes.
func Text(value encoding.TextMarshaler) Part {
	text, err := value.MarshalText()
	return Part{string(text), err}
}

// NilError returns the error for a call that has a nil on the path to a key.
func NilError(path string) error {
	return fmt.Errorf("%s is nil, and the command's mark takes a key from it", path)
}
