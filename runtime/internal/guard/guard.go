// Package guard calls users' code: methods, middleware, hooks, loggers, and the
// methods of their errors. A panic there becomes an error, and never unwinds ours.
package guard

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Panic is a recovered panic.
type Panic struct{ Text, Stack string }

func (p *Panic) Error() string { return p.Text }

// ErrExited is the error of code that ended its goroutine, as a test's Fatal does.
var ErrExited = errors.New("it called runtime.Goexit")

// Run calls fn, and then done with its error. It calls done even if fn ends the goroutine.
func Run(fn func() error, done func(error)) {
	err := ErrExited
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{Text: "panic: " + describe(value), Stack: string(debug.Stack())}
		}
		done(err)
	}()
	err = fn()
}

// Call returns the error of fn, or its panic.
func Call(fn func() error) (err error) {
	Run(fn, func(result error) { err = result })
	return err
}

// Isolate is [Call] in a goroutine of its own, which fn may end. It costs more, so it suits what follows a failure.
func Isolate(fn func() error) error {
	done := make(chan error, 1)
	go Run(fn, func(err error) { done <- err })
	return <-done
}

// Text returns an error's text, even if its Error method panics.
func Text(err error) string { return describe(err) }

// describe survives the second panic, which fmt does not.
func describe(value any) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("a %T that cannot be printed", value)
		}
	}()
	return fmt.Sprint(value)
}
