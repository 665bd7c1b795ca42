package indirect

import (
	"context"

	"app/relay"
)

// Store is how business code may declare the store's handle.
type Store interface {
	InTx(ctx context.Context, fn func(context.Context) error) error
}

func throughItsOwnInterface(ctx context.Context, store Store, deps relay.Deps) error {
	return store.InTx(ctx, func(context.Context) error {
		return deps.Mailer.Send(context.Background(), "") // want: transaction
	})
}
