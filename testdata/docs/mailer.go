package shop

import "context"

// Mailer is for a page that does not declare its own.
type Mailer interface {
	//async:command
	Send(ctx context.Context, to, subject string) error
}
