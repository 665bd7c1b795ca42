package svc

import (
	"context"
	"time"
)

type Item struct{ N int }

type Names interface {
	//async:command
	Imports(context context.Context, async int, time time.Time, json string) error
	//async:command
	NoContext(context, ctx string) error
	//async:command
	Builtins(_ context.Context, len int, string string, nil bool, error, true uint8) error
	//async:command
	Types(ctx context.Context, Item Item, NamesTypesCommand int, asyncSpec string) error
	//async:command
	Locals(c context.Context, p, bus, impl, cmd, result, err, ctx int) (a, b int, _ error)
	//async:command
	Scripts(ctx context.Context, 名前 string, größe int, _x, x bool, id, userID, urls string) error
	//async:command
	Unnamed(context.Context, *Item) error
	//async:command
	Blank(_ context.Context, _ []int) error
}
