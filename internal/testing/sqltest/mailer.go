package sqltest

import "context"

// Mailer has the command that the docs send through SQL, and one like it with a key.
type Mailer func(ctx context.Context, to, subject string) error

// Send calls m.
//
//async:command name=mail.Mailer.Send
func (m Mailer) Send(ctx context.Context, to, subject string) error { return m(ctx, to, subject) }

// Post calls m.
//
//async:command name=mail.Mailer.Post order=to backoff=300ms
func (m Mailer) Post(ctx context.Context, to, subject string) error { return m(ctx, to, subject) }
