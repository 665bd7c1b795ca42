package svc

import "context"

type Shop interface {
	//async:command
	Nothing(ctx context.Context)
	//async:command
	NoError(ctx context.Context) int
	//async:command besteffort
	Needless(ctx context.Context) error
	//async:command besteffort wait
	Contrary(ctx context.Context)
	//async:command
	Unnamed(context.Context, int, string) error
	//async:command
	Cased(ctx context.Context, key, Key string) error
	//async:command keys=b:A
	Keyed(ctx context.Context, a, b string) error
	//async:command
	Broken(ctx context.Context, order Missing) error
	//async:command
	Generated(ctx context.Context, other ShopCasedCommand) error
}
