package amqp

import (
	"errors"
	"strings"

	"github.com/rabbitmq/amqp091-go"
)

var (
	errConnectionLost = errors.New("the connection to the broker was lost")
	errDeleted        = errors.New("the queue was deleted")
	errUnanswered     = errors.New("the broker has not answered within " + callTimeout.String())
)

// refusal is an error of our own that trying again cannot mend.
type refusal struct{ error }

// isRefusal reports an error that trying again cannot mend.
func isRefusal(err error) bool {
	return errors.As(err, new(refusal)) ||
		hasCode(err, amqp091.AccessRefused) || hasCode(err, amqp091.PreconditionFailed) ||
		hasCode(err, amqp091.ResourceLocked)
}

// isMissing tells a queue that does not exist from one that is down, which has the same code.
func isMissing(err error) bool { return hasReason(err, amqp091.NotFound, "no queue") }

func hasCode(err error, code int) bool { return hasReason(err, code, "") }

func hasReason(err error, code int, reason string) bool {
	e, ok := errors.AsType[*amqp091.Error](err)
	return ok && e.Code == code && strings.Contains(e.Reason, reason)
}

// closedError hides its cause from isRefusal, since that says nothing of the next channel.
type closedError struct{ cause *amqp091.Error }

func (e closedError) Error() string { return "the broker closed the channel: " + e.cause.Reason }

func closeCause(err *amqp091.Error) error {
	if err == nil || !err.Server {
		return errConnectionLost
	}
	return closedError{err}
}
