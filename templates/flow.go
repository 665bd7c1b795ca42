package templates

import (
	"fmt"
	"strings"
	"time"

	"github.com/dave/jennifer/jen"
)

// Flow is a command's options of flow control.
type Flow struct {
	Group, Priority         string
	Order, SkipDead, Unique bool
	// Rate is so many tries in each Per.
	Limit, Rate, Burst                         int
	Per, Debounce                              time.Duration
	OrderKey, LimitKey, RateKey, DuplicatesKey Key
	Gather                                     int
	GatherWait                                 time.Duration
	// SignalKey is set for a signal, which has none of the others.
	SignalKey Key
	// Pointers has those on the way to any key, each after those that lead to it.
	Pointers []Pointer
	// Receiver names the message in its method AsyncKeys.
	Receiver string
}

// Key is empty for an option that has none.
type Key struct {
	Path, Type string
	Parts      []KeyPart
}

// KeyPart is a value within the message.
type KeyPart struct {
	// Kind is the name of the function that makes its text.
	Kind, Selector string
	IsPointer      bool
}

// Pointer is one within the message, and its Path in the mark's words.
type Pointer struct{ Selector, Path string }

// entries is the fields of a struct literal.
type entries []jen.Code

func (e *entries) add(given bool, name string, value jen.Code) {
	if given {
		*e = append(*e, jen.Id(name).Op(":").Add(value))
	}
}

func (w writer) asyncflow(name string) *jen.Statement { return jen.Id(w.Flow).Dot(name) }

func (w writer) key(k Key) jen.Code {
	return w.asyncflow("Key").Values(jen.Id("Path").Op(":").Lit(k.Path), jen.Id("Type").Op(":").Lit(k.Type))
}

func (w writer) flow(f *Flow) jen.Code {
	var options entries
	key := func(name string, k Key) { options.add(k.Path != "", name, w.key(k)) }
	options.add(f.Group != "", "Group", jen.Lit(f.Group))
	options.add(f.Order, "Order", jen.True())
	key("OrderKey", f.OrderKey)
	options.add(f.SkipDead, "SkipDead", jen.True())
	options.add(f.Limit > 0, "Limit", jen.Lit(f.Limit))
	key("LimitKey", f.LimitKey)
	options.add(f.Rate > 0, "Rate", rate(f.Rate, f.Per))
	options.add(f.Burst > 0, "Burst", jen.Lit(f.Burst))
	key("RateKey", f.RateKey)
	options.add(f.Unique, "Unique", jen.True())
	options.add(f.Debounce > 0, "Debounce", w.duration(f.Debounce))
	key("UniqueKey", f.DuplicatesKey)
	options.add(f.Gather > 0, "Gather", jen.Lit(f.Gather))
	options.add(f.Gather > 0, "GatherWait", w.duration(f.GatherWait))
	if f.Priority != "" {
		options.add(true, "Priority", w.asyncflow(strings.ToUpper(f.Priority[:1])+f.Priority[1:]))
	}
	return jen.Op("&").Add(w.asyncflow("Spec"), lines("{", "}", options))
}

// rate leaves the division to the compiler, which gives equal rates the same number however they were written.
func rate(count int, per time.Duration) jen.Code {
	if per == time.Second {
		return jen.Lit(count)
	}
	seconds := strings.TrimRight(fmt.Sprintf("%d.%09d", per/time.Second, per%time.Second), "0")
	return jen.Id(fmt.Sprintf("%d.0", count)).Op("/").Id(strings.TrimSuffix(seconds, "."))
}

// keys writes the method AsyncKeys of a command whose mark has a key.
func (w writer) keys(c Command) {
	f := c.Spec.Flow
	if f == nil {
		return
	}
	var keys entries
	for _, k := range []struct {
		name string
		Key
	}{
		{"Order", f.OrderKey}, {"Limit", f.LimitKey}, {"Rate", f.RateKey}, {"Unique", f.DuplicatesKey},
		{"Signal", f.SignalKey},
	} {
		keys.add(len(k.Parts) > 0, k.name, jen.Index().Add(w.asyncflow("Part")).ValuesFunc(func(g *jen.Group) {
			for _, part := range k.Parts {
				g.Add(w.keyPart(f.Receiver, part))
			}
		}))
	}
	if len(keys) == 0 {
		return
	}
	var body []jen.Code
	for _, p := range f.Pointers {
		body = append(body, jen.If(jen.Id(f.Receiver).Dot(p.Selector).Op("==").Nil()).
			Block(jen.Return(w.asyncflow("Keys").Values(), w.asyncflow("NilError").Call(jen.Lit(p.Path)))))
	}
	body = append(body, jen.Return(w.asyncflow("Keys").Add(lines("{", "}", keys)), jen.Nil()))
	w.declare("AsyncKeys returns the keys that the command's mark names.",
		jen.Func().Params(jen.Id(f.Receiver).Id(c.Message)).Id("AsyncKeys").Params().
			Params(w.asyncflow("Keys"), jen.Error()).Block(body...))
}

func (w writer) keyPart(receiver string, part KeyPart) jen.Code {
	value := jen.Id(receiver).Dot(part.Selector)
	// MarshalText may be the pointer's method.
	if wantsPointer := part.Kind == "Text"; wantsPointer && !part.IsPointer {
		value = jen.Op("&").Add(value)
	} else if !wantsPointer && part.IsPointer {
		value = jen.Op("*").Add(value)
	}
	return w.asyncflow(part.Kind).Call(value)
}
