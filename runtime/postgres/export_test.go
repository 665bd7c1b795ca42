package postgres

import "context"

func Vacuum(ctx context.Context, b *Backend) error { return b.db.Vacuum(ctx) }
