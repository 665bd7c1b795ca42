// Package app has sends that the analyzer must report, each with a comment that says so, and others that it must not.
package app

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"app/base"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

type shop struct {
	bus     *async.Bus
	db      *sqlite.DB
	mailer  base.Mailer
	outside context.Context
}

func (s *shop) literal(ctx context.Context) error {
	apart := context.Background()
	return s.db.InTx(ctx, func(ctx context.Context) error {
		_, err := s.mailer.Count(context.Background())
		_, err2 := async.Submit(context.TODO(), s.bus, base.MailerSendCommand{}) // want: Submit is given context.TODO()
		go s.mailer.Send(context.Background(), "")
		later := func() error { return s.mailer.Send(context.Background(), "") }
		return errors.Join(err, err2, later(),
			s.mailer.Send(ctx, ""),
			s.mailer.Send(apart, ""),
			s.mailer.Send(s.outside, ""),
			s.mailer.Flush(context.Background()),
			s.Close(context.Background()),
			s.mailer.Send(sqlite.WithTx(context.Background(), new(sql.Tx)), ""),
			s.mailer.Send(context.Background(), ""),                                     // want: so the command is not part of that
			s.mailer.Send(async.With(context.Background(), async.After(time.Hour)), ""), // want: transaction
			base.NewMailerProducer(s.bus).Send(context.Background(), ""),                // want: transaction
			async.Send(context.Background(), s.bus, base.MailerSendCommand{}),           // want: transaction
		)
	})
}

func (s *shop) outer(ctx context.Context) error {
	apart := ctx
	place := func(txCtx context.Context) error {
		return errors.Join(
			s.mailer.Send(txCtx, ""),
			s.mailer.Send(apart, ""),
			s.mailer.Send(ctx, ""), // want: Send is given the outer ctx
		)
	}
	return errors.Join(s.db.InTx(ctx, place), s.mailer.Send(ctx, ""))
}

func (s *shop) rebound(ctx context.Context) error {
	return s.db.InTx(ctx, func(txCtx context.Context) error {
		ctx = txCtx
		return s.mailer.Send(ctx, "")
	})
}

func (s *shop) named(ctx context.Context) error { return s.db.InTx(ctx, s.shadows) }

func (s *shop) shadows(ctx context.Context) error {
	_ = s.mailer.Send(ctx, "")
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.notInOne(ctx)
	return s.mailer.Send(ctx, "") // want: transaction
}

func (s *shop) notInOne(context.Context) error { return s.mailer.Send(context.Background(), "") }

// Transfer implements a method that is marked tx.
func (s *shop) Transfer(ctx context.Context, cents int) error {
	sending := context.Background()
	if cents > 0 {
		sending = ctx
		ctx = context.WithoutCancel(ctx)
	}
	return errors.Join(s.mailer.Send(sending, ""), s.helper(cents, ctx))
}

func (s *shop) helper(depth int, ctx context.Context) error {
	if depth > 0 {
		return s.helper(depth-1, ctx)
	}
	fresh := context.Background()
	return s.mailer.Send(fresh, "") // want: transaction
}

func (s *shop) Audit(context.Context) error { return s.mailer.Send(context.Background(), "") }

//async:command tx
func (s *shop) Close(context.Context) error {
	return newShopCommands(s.bus).Close(context.Background()) // want: Close is given
}

// teller has a method of that name, but is no bank.
type teller struct{ mailer base.Mailer }

func (t teller) Transfer(context.Context, int) error { return t.mailer.Send(context.Background(), "") }

func (s *shop) batch(ctx context.Context) (string, error) {
	return s.bus.Batch(ctx, nil, func(context.Context) error {
		return s.mailer.Send(context.Background(), "") // want: no member
	})
}
