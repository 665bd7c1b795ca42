// Package async is the bus that generated code sends and receives commands through.
// A command is a queued call of a method that is marked //async:command.
//
// On a durable backend, a call that returned nil runs at least once, or ends as
// a dead letter that can be read and replayed. Commands run in no particular
// order unless their mark has order=, and a crash can run one twice.
//
// # Wiring a service
//
// [New] makes a [Bus] from a [Backend], which holds the queues, and a [Config].
// The packages beside this one have the backends, and [FromWatermill] makes one
// of any Watermill pair. Many features also need a [Store], which a database
// backend is by itself. A worker adds its implementations with the generated
// Register functions, and then calls [Bus.Run], or [Bus.Start] and [Bus.Close].
//
// # Sending
//
// Most callers use a generated producer, which implements their own interface.
// [Send] and [SendAll] take generated messages instead, and [Bus.To] reaches
// another service. An [Option] changes how a call is sent: [After], [At], [Dedupe]
// or [Priority]. [With] carries options through an interface. After an error of a send
// that matches [ErrMayRun] the command may be queued, and after any other it is not.
//
// # Writing a method
//
// An error has the method tried again. [Permanent], [RetryAfter], [Snooze] and [SnoozeAll]
// change whether and when. [InfoFrom] gives the tracking number and the attempt,
// and a [ContextValue] brings a value along from the caller's context.
//
// # Learning the outcome
//
// [Call] waits for the method's result. [Submit] returns a [Ticket] at once, which
// [Track] and [TrackCommand] find again in any process. [OnOutcome] registers a callback.
//
// # Finding and cancelling commands
//
// [Bus.Backlog] lists, counts, cancels and reschedules what has not finished.
// [Ticket.Cancel] ends one command, and [Withdraw] those with a unique or debounce=
// key. [Bus.DeadLetters] has the commands that were given up.
//
// # Remembering and erasing
//
// [Bus.History] lists, counts and resends the commands that have ended. [Bus.Erase] removes those that have one value
// of an index, in every state. A [Cipher], such as that of [NewCipher], keeps arguments and results unreadable at rest.
//
// # Workflows
//
// The calls of a method that is marked workflow are remembered, so that it survives a crash, a deploy or a long wait.
// [Step] records what is no command, [Sleep] and [Await] wait with no worker, and [Named] names a call's step.
// [Bus.Steps] lists what a workflow has done. Any long method can tell how far it is with [SetProgress].
//
// # Batches and timers
//
// [Bus.Batch] queues many commands and one more after the last, and [Bus.BatchProgress]
// counts them. [Bus.Schedule], [Bus.Unschedule] and [Bus.Schedules] manage timers that are
// made at run time. [Bus.StopTimer], [Bus.StartTimer] and [Bus.FireTimer] control any timer.
//
// # Operating
//
// [Bus.PauseQueue] and [Bus.ResumeQueue] hold a queue's work back, [Bus.SetMode] has
// commands run inline, [Bus.SetLimit] changes a limit or a rate, and [Bus.Workers] lists the processes that consume.
// The package admin puts all of that on a page, and otelasync provides [Telemetry].
//
// # For generated code
//
// A program has no need to use [Spec], [Producer], [Register], [RegisterSignals], [Route], [Handle],
// [HandleResult], [HandleSignal], [KnownError], [ErrorValue], [ErrorType] or [SupportsGeneratedV1].
package async
