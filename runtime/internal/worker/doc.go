// Package worker runs commands: those that a [Consumer] receives, and those that a [Runner]
// runs in their caller's goroutine.
//
// A delivery is received, decided on, run, decided on again, and applied. [decide] is
// a pure function from facts to a fate. [Consumer.apply] carries a fate out: it settles a store's row, or
// writes and then acks a broker's message.
//
// The rule that it keeps: a method runs no more often than its mark says, whatever fails
// around it, short of a crash. So users' code is called only through the package guard, and
// the outcome of a try is kept until the backend has it. A write whose answer is lost is the
// exception: it is repeated, and a broker may then have two copies of a retry.
package worker
