package templates

import (
	"cmp"
	"fmt"

	"github.com/dave/jennifer/jen"
)

// register writes the function that routes a service's commands to an implementation.
func (w writer) register(s Service) {
	if s.Signals {
		w.registerSignals(s)
		return
	}
	args := []jen.Code{jen.List(jen.Id(w.Bus), jen.Id(w.Impl))}
	for _, c := range s.Methods {
		args = append(args, w.route(c))
	}
	w.declare(fmt.Sprintf("%s has %s run the commands of [%s] on %s. Call it before the bus starts.",
		s.Register, w.Bus, s.Name, w.Impl),
		jen.Func().Id(s.Register).Params(w.busParam(), jen.Id(w.Impl).Id(cmp.Or(s.Marked, s.Name))).Error().Block(
			jen.Return(w.async("Register").Add(lines("(", ")", args)))))
}

func (w writer) registerSignals(s Service) {
	args := []jen.Code{jen.Id(w.Bus)}
	for _, c := range s.Methods {
		args = append(args, w.async("HandleSignal").Types(jen.Id(c.Message)).Call())
	}
	w.declare(fmt.Sprintf("%s has %s take the signals of [%s] to the workflows that await them. "+
		"Call it before the bus starts.", s.Register, w.Bus, s.Name),
		jen.Func().Id(s.Register).Params(w.busParam()).Error().Block(
			jen.Return(w.async("RegisterSignals").Add(lines("(", ")", args)))))
}

func (w writer) route(c Command) jen.Code {
	ctx, cmd := "_", "_"
	var args []jen.Code
	if c.ContextParam != "" {
		ctx, args = "ctx", append(args, jen.Id("ctx"))
	}
	if len(c.Args) > 0 {
		cmd, args = "cmd", append(args, selectors("cmd", c.Args)...)
	}
	if c.Variadic != "" {
		args[len(args)-1] = jen.Add(args[len(args)-1]).Op("...")
	}
	call := jen.Id(w.Impl).Dot(c.Method).Call(args...)
	method := jen.Func().Params(jen.Id(ctx).Add(w.context()), jen.Id(cmd).Id(c.Message))
	switch {
	case c.Spec.BestEffort:
		return w.async("Handle").Call(method.Error().Block(call, jen.Return(jen.Nil())))
	case len(c.Results) == 0:
		return w.async("Handle").Call(method.Error().Block(jen.Return(call)))
	case len(c.Results) == 1:
		return w.async("HandleResult").Call(method.Params(resultType(c), jen.Error()).Block(jen.Return(call)))
	}
	return w.async("HandleResult").Call(method.Params(jen.Id("result").Id(c.Result), jen.Err().Error()).Block(
		jen.List(append(selectors("result", c.Results), jen.Err())...).Op("=").Add(call),
		jen.Return(jen.Id("result"), jen.Err())))
}
