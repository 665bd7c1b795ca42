package templates

import (
	"fmt"
	"time"

	"github.com/dave/jennifer/jen"
)

// message writes a command's struct, its results' struct and its methods.
func (w writer) message(s Service, c Command) {
	w.declare(fmt.Sprintf("%s is a queued call of %s.", c.Message, link(s, c)),
		jen.Type().Id(c.Message).Struct(fields(c.Args)...))
	if c.Result != "" {
		w.declare(fmt.Sprintf("%s is what %s returns.", c.Result, link(s, c)),
			jen.Type().Id(c.Result).Struct(fields(c.Results)...))
	}
	spec := w.async("Spec").Types(resultType(c))
	literal := spec.Clone()
	if options := w.options(c.Spec); len(options) == 1 {
		literal.Values(options...)
	} else {
		literal.Add(lines("{", "}", options))
	}
	w.declare("AsyncSpec returns the command's name and options.",
		jen.Func().Params(jen.Id(c.Message)).Id("AsyncSpec").Params().Add(spec).Block(jen.Return(literal)))
	w.keys(c)
	w.indexParts(c)
}

func fields(list []Field) []jen.Code {
	var code []jen.Code
	for _, f := range list {
		code = append(code, jen.Id(f.Name).Id(f.Type).Tag(map[string]string{"json": f.Key}))
	}
	return code
}

func resultType(c Command) jen.Code {
	switch len(c.Results) {
	case 0:
		return jen.Struct()
	case 1:
		return jen.Id(c.Results[0].Type)
	}
	return jen.Id(c.Result)
}

func (w writer) options(s Spec) []jen.Code {
	var options entries
	add := options.add
	var errors []jen.Code
	for _, e := range s.Errors {
		if e.Type != "" {
			errors = append(errors, w.async("ErrorType").Types(jen.Id(e.Type)).Call(jen.Lit(e.Name)))
		} else {
			errors = append(errors, w.async("ErrorValue").Call(jen.Lit(e.Name), jen.Id(e.Value)))
		}
	}
	add(true, "Name", jen.Lit(s.Name))
	add(s.Service != "", "Service", jen.Lit(s.Service))
	add(len(s.Was) > 0, "Was", stringSlice(s.Was))
	add(s.Queue != "", "Queue", jen.Lit(s.Queue))
	add(len(s.WasQueues) > 0, "WasQueues", stringSlice(s.WasQueues))
	add(s.Attempts > 0, "Attempts", jen.Lit(s.Attempts))
	add(len(s.Backoff) > 0, "Backoff", jen.Index().Id(w.Time).Dot("Duration").ValuesFunc(func(g *jen.Group) {
		for _, wait := range s.Backoff {
			g.Add(w.duration(wait))
		}
	}))
	add(s.Timeout > 0, "Timeout", w.duration(s.Timeout))
	add(len(errors) > 0, "Errors", jen.Index().Add(w.async("KnownError"), lines("{", "}", errors)))
	add(s.Tx, "Tx", jen.True())
	add(s.Workflow, "Workflow", jen.True())
	add(s.Every > 0, "Every", w.duration(s.Every))
	add(s.Cron != "", "Cron", jen.Lit(s.Cron))
	add(s.Zone != "", "Zone", jen.Lit(s.Zone))
	add(s.Instances > 0, "Instances", jen.Lit(s.Instances))
	add(s.Lenient, "Lenient", jen.True())
	add(s.BestEffort, "BestEffort", jen.True())
	add(s.Proto, "Codec", jen.Id(w.Proto).Dot("Codec").Values())
	switch {
	case s.Flow == nil:
	case s.Flow.SignalKey.Path != "":
		add(true, "Signal", w.key(s.Flow.SignalKey))
	default:
		add(true, "Flow", w.flow(s.Flow))
	}
	if s.Indexes != nil {
		add(true, "Indexes", w.indexes(s.Indexes))
	}
	add(s.Expires > 0, "Expires", w.duration(s.Expires))
	add(s.Keep > 0, "Keep", w.duration(s.Keep))
	add(s.Keep < 0, "Keep", jen.Lit(-1))
	return options
}

func stringSlice(list []string) jen.Code {
	return jen.Index().String().ValuesFunc(func(g *jen.Group) {
		for _, s := range list {
			g.Lit(s)
		}
	})
}

// duration writes d in the largest unit that divides it.
func (w writer) duration(d time.Duration) jen.Code {
	name, unit := "Nanosecond", time.Nanosecond
	for _, u := range []struct {
		name string
		unit time.Duration
	}{
		{"Microsecond", time.Microsecond}, {"Millisecond", time.Millisecond}, {"Second", time.Second},
		{"Minute", time.Minute}, {"Hour", time.Hour},
	} {
		if d%u.unit == 0 {
			name, unit = u.name, u.unit
		}
	}
	if d == unit {
		return jen.Id(w.Time).Dot(name)
	}
	return jen.Id(fmt.Sprint(int64(d / unit))).Op("*").Id(w.Time).Dot(name)
}
