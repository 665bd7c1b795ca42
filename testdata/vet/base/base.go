// Package base has marks that another package uses.
package base

import "context"

type Mailer interface {
	//async:command
	Send(ctx context.Context, to string) error
	//async:command
	Count(ctx context.Context) (int, error)
	//async:command wait
	Flush(ctx context.Context) error
}

type Bank interface {
	//async:command tx errors=database/sql.ErrNoRows,net/url.EscapeError allow=EscapeError
	Transfer(ctx context.Context, cents int) error
	//async:command
	Audit(ctx context.Context) error
}
