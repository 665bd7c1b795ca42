// Package async is the bus that generated code sends and receives commands through.
//
// A program makes a [Bus] over a [Backend] with [New]. Callers use a generated
// producer, or [Send] and [Call] with a generated message. A worker adds its
// implementations with the generated Register functions, and then calls [Bus.Run].
//
// On a durable backend, a call that returned nil runs at least once, or ends as
// a dead letter that [Bus.DeadLetters] can read and replay. Commands run in no
// particular order unless their mark has order=, and a crash can run one twice.
package async
