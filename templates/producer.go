package templates

import (
	"fmt"

	"github.com/dave/jennifer/jen"
)

// producer writes the types whose methods queue a service's commands.
func (w writer) producer(s Service) {
	if s.Commands == nil {
		w.sender(s, *s.Producer, fmt.Sprintf("implements [%s] by queueing each call.", s.Name))
		w.assert(s.Name, s.Producer.Type, s)
		return
	}
	w.sender(s, *s.Commands, fmt.Sprintf("queues calls of the marked methods of [%s].", s.Name))
	if s.Concrete {
		w.marked(s)
	} else {
		w.mixedProducer(s)
	}
}

func (w writer) assert(iface, impl string, s Service) {
	w.declare(fmt.Sprintf("If this does not compile, %s has changed: run go generate.", s.Name),
		jen.Var().Id("_").Id(iface).Op("=").Parens(jen.Op("*").Id(impl)).Call(jen.Nil()))
}

func (w writer) busParam() jen.Code { return jen.Id(w.Bus).Op("*").Add(w.async("Bus")) }

func (w writer) sender(s Service, sender Sender, doc string) {
	w.declare(sender.Type+" "+doc,
		jen.Type().Id(sender.Type).Struct(jen.Id("_").Add(w.async("Producer")),
			jen.Id(s.BusField).Op("*").Add(w.async("Bus"))))
	w.declare(fmt.Sprintf("%s returns a producer that sends through %s.", sender.Constructor, w.Bus),
		jen.Func().Id(sender.Constructor).Params(w.busParam()).Op("*").Id(sender.Type).Block(
			jen.Return(jen.Op("&").Id(sender.Type).Values(jen.Id(s.BusField).Op(":").Id(w.Bus)))))
	for _, c := range s.Methods {
		doc, body := w.send(s, c)
		w.declare(fmt.Sprintf("%s queues a [%s], and %s", c.Method, c.Message, doc),
			jen.Func().Params(jen.Id(c.Receiver).Op("*").Id(sender.Type)).Add(w.signature(c)).Block(body...))
	}
}

// send returns the body of a producer's method, and the end of its doc comment.
func (w writer) send(s Service, c Command) (string, []jen.Code) {
	ctx := jen.Id(c.ContextParam)
	if c.ContextParam == "" {
		ctx = jen.Id(w.Context).Dot("Background").Call()
	}
	var values []jen.Code
	for _, arg := range c.Args {
		values = append(values, jen.Id(arg.Name).Op(":").Id(arg.Param))
	}
	message := jen.Id(c.Message).Values(values...)
	if len(values) > 3 {
		message = jen.Id(c.Message).Add(lines("{", "}", values))
	}
	args := []jen.Code{ctx, jen.Id(c.Receiver).Dot(s.BusField), message}
	send, call := w.async("Send").Call(args...), w.async("Call").Call(args...)
	switch {
	case c.Spec.BestEffort:
		return "leaves it to the bus to report a failure.", []jen.Code{jen.Id("_").Op("=").Add(send)}
	case !c.Waits:
		return "returns once the backend has it.", []jen.Code{jen.Return(send)}
	case len(c.Results) == 1:
		return "waits for its result.", []jen.Code{jen.Return(call)}
	case len(c.Results) == 0:
		return "waits until it has run.", []jen.Code{
			jen.List(jen.Id("_"), jen.Id(c.ErrVar)).Op(":=").Add(call),
			jen.Return(jen.Id(c.ErrVar)),
		}
	}
	return "waits for its results.", []jen.Code{
		jen.List(jen.Id(c.ResultVar), jen.Id(c.ErrVar)).Op(":=").Add(call),
		jen.Return(append(selectors(c.ResultVar, c.Results), jen.Id(c.ErrVar))...),
	}
}

func selectors(of string, list []Field) []jen.Code {
	var code []jen.Code
	for _, f := range list {
		code = append(code, jen.Id(of).Dot(f.Name))
	}
	return code
}

func (w writer) signature(c Command) jen.Code {
	var params, results []jen.Code
	if c.ContextParam != "" {
		params = append(params, jen.Id(c.ContextParam).Add(w.context()))
	}
	for i, arg := range c.Args {
		if c.Variadic != "" && i == len(c.Args)-1 {
			arg.Type = "..." + c.Variadic
		}
		params = append(params, jen.Id(arg.Param).Id(arg.Type))
	}
	for _, r := range c.Results {
		results = append(results, jen.Id(r.Type))
	}
	signature := jen.Id(c.Method).Params(params...)
	if c.Spec.BestEffort {
		return signature
	}
	return signature.Params(append(results, jen.Error())...)
}

// marked writes the interface that stands for a concrete type.
func (w writer) marked(s Service) {
	var methods []jen.Code
	for _, c := range s.Methods {
		methods = append(methods, w.signature(c))
	}
	w.declare(fmt.Sprintf("%s has the marked methods of [%s].", s.Marked, s.Name),
		jen.Type().Id(s.Marked).Interface(methods...))
	w.assert(s.Marked, s.Name, s)
}

// mixedProducer writes the producer of an interface with unmarked methods.
func (w writer) mixedProducer(s Service) {
	d := s.Direct
	var members []jen.Code
	for _, member := range append(d.Embeds, d.Methods...) {
		members = append(members, jen.Id(member))
	}
	w.declare(fmt.Sprintf("%s has the methods of [%s] that stay plain calls.", d.Type, s.Name),
		jen.Type().Id(d.Type).Interface(members...))
	field, value := d.Type, jen.Id("direct")
	if d.Wrapper != "" {
		w.declare(fmt.Sprintf("%s embeds %s one level deeper, so that the queued methods win.", d.Wrapper, d.Type),
			jen.Type().Id(d.Wrapper).Struct(jen.Id(d.Type)))
		field, value = d.Wrapper, jen.Id(d.Wrapper).Values(value)
	}
	p := s.Producer
	w.declare(fmt.Sprintf("%s implements [%s]. It queues calls of the marked methods, and makes the others directly.",
		p.Type, s.Name),
		jen.Type().Id(p.Type).Struct(jen.Id("_").Add(w.async("Producer")), jen.Op("*").Id(s.Commands.Type),
			jen.Id(field)))
	w.declare(fmt.Sprintf("%s returns a producer that sends through %s, "+
		"and passes calls of the unmarked methods to direct.", p.Constructor, w.Bus),
		jen.Func().Id(p.Constructor).Params(w.busParam(), jen.Id("direct").Id(d.Type)).Op("*").Id(p.Type).Block(
			jen.Return(jen.Op("&").Id(p.Type).Values(
				jen.Id(s.Commands.Type).Op(":").Id(s.Commands.Constructor).Call(jen.Id(w.Bus)),
				jen.Id(field).Op(":").Add(value)))))
	w.assert(s.Name, p.Type, s)
}
