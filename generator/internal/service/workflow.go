package service

import "slices"

// IsSignal reports a command that no method runs.
func (c *Command) IsSignal() bool { return c.Mark.Options.Signal != "" }

// HasSignals reports an interface of signals, which has nothing else.
func (s *Service) HasSignals() bool { return slices.ContainsFunc(s.Commands, (*Command).IsSignal) }

func (c *commandBuilder) checkWorkflow() {
	switch {
	case c.Mark.Options.Workflow && c.Context == nil:
		c.refuse("a workflow's calls are remembered through its context, but it takes none; " +
			"add a first parameter of type context.Context")
	case !c.IsSignal():
	case c.Concrete:
		c.refuse("a signal is a command that no method runs, so this method would never be called; " +
			"declare the signal in an interface")
	case len(c.Results) > 0:
		c.refuse("a signal is a command that no method runs, so it has no result; return only an error")
	}
}

// checkSignals refuses an interface that has signals and other methods.
func (b *builder) checkSignals() {
	if !b.HasSignals() {
		return
	}
	signal := b.Commands[slices.IndexFunc(b.Commands, (*Command).IsSignal)]
	var other string
	switch at := slices.IndexFunc(b.Commands, func(c *Command) bool { return !c.IsSignal() }); {
	case at >= 0:
		other = b.Commands[at].Mark.Method + " is not"
	case len(b.Plain) > 0:
		other = b.Plain[0].Name() + " is not"
	case len(b.Opaque) > 0:
		other = "some that it embeds are not"
	default:
		return
	}
	b.diags.Addf(b.Pos, "%s.%s is a signal and %s, but an interface of signals has no implementation; "+
		"give the signals an interface of their own", b.Type.Name(), signal.Mark.Method, other)
}
