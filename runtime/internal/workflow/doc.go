// Package workflow runs a method whose calls are remembered.
//
// A workflow is a row like any other command, and has a journal in the store. A [Run] is what a worker does under one
// lease. It calls the method from the top, which is a [Pass]. Each step that the pass comes to is looked up in the
// journal, and is only made if it is not there.
//
// # The rule
//
// What a workflow has once been told, it is told again. So:
//
//  1. A step returns only what the journal has, or a refusal that would always be the same. Anything else stops the
//     pass, and the workflow is put aside.
//  2. A command is inserted by the commit that records its step, and a signal is removed by the one that records it.
//     That commit fails unless the lease is held. If its outcome is unknown, the next run reads it from the journal.
//  3. A command's outcome is recorded by the commit that ends the command.
//  4. The workflow's context ends only at a step, which is recorded, or once the pass has been stopped.
//
// The one exception is the error of a function. It is recorded before the next step has any effect, so that a workflow
// which returns that error tries the function again.
//
// # Waiting
//
// A workflow that waits is a row with a wait key, which is due at its deadline. [driver.Journals] has the rule by which
// it is woken. A signal's own row does that waking: a worker claims it, wakes a workflow that waits for it, and leaves
// it in the store. It comes back for as long as any workflow waits for it.
package workflow
