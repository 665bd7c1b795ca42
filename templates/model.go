// Package templates writes async_gen.go from a plain model. Every identifier
// and type in the model is Go source that is already valid where it is used;
// the generator chooses them. The model changes with the generator, and is not
// for other programs.
package templates

import "time"

// File is one package's generated file.
type File struct {
	Package string
	// Constraint is a //go:build line, or "".
	Constraint string
	Imports    []Import
	// Async, Context, Time, Proto and Flow are the names of those imports.
	Async, Context, Time, Proto, Flow string
	// Bus and Impl name the parameters of the Register functions.
	Bus, Impl string
	Services  []Service
}

// Import is a package and its name in the file.
type Import struct {
	Path, Name string
}

// Service is an interface or a concrete type with marked methods.
type Service struct {
	Name     string
	Concrete bool
	// Signals says that its methods are signals, so that it has no implementation.
	Signals  bool
	Register string
	// Producer implements the whole interface. It is nil for a concrete type.
	Producer *Sender
	// Commands has the marked methods alone. It is nil if Producer has no others.
	Commands *Sender
	// Direct is set if both of them are.
	Direct *Direct
	// Marked names the interface of a concrete type's marked methods.
	Marked   string
	BusField string
	Methods  []Command
}

// Sender is a generated type whose methods queue commands.
type Sender struct {
	Type, Constructor string
}

// Direct is the interface of the methods that stay plain calls.
type Direct struct {
	Type    string
	Embeds  []string
	Methods []string
	// Wrapper names a struct around it, where an embedded interface may have marked methods too.
	Wrapper string
}

// Command is a marked method.
type Command struct {
	Method  string
	Message string
	// Result names the struct of a method with several results.
	Result string
	// ContextParam is "" for a method that takes no context.
	ContextParam string
	Args         []Field
	// Variadic is the element type of the last argument, if that is variadic.
	Variadic string
	Results  []Field
	Waits    bool
	Spec     Spec
	// Receiver, ResultVar and ErrVar name the locals of the producer's method.
	Receiver, ResultVar, ErrVar string
}

// Field is an argument or a result.
type Field struct {
	Name, Key, Type string
	// Param is an argument's name in the producer's method.
	Param string
}

// Spec is a command's name and options.
type Spec struct {
	Name, Service, Queue                     string
	Was, WasQueues                           []string
	Attempts, Instances                      int
	Timeout, Every                           time.Duration
	Backoff                                  []time.Duration
	Cron, Zone                               string
	Errors                                   []KnownError
	Tx, Workflow, Lenient, BestEffort, Proto bool
	// Flow is nil for a mark with neither flow control nor signal=.
	Flow *Flow
	// Indexes is nil for a mark without index=.
	Indexes *Indexes
	// Keep is negative for keep=0.
	Keep    time.Duration
	Expires time.Duration
}

// KnownError is a listed error: a sentinel Value, or a Type.
type KnownError struct {
	Name, Value, Type string
}
