// Package shop is an ordinary service, which imports nothing of asyncgen.
package shop

import (
	"context"
	"time"
)

//go:generate go tool asyncgen

type Line struct {
	SKU   string
	Cents int64
}

type Order struct {
	ID     int
	Lines  []Line
	Placed time.Time
	Coupon *string
}

type Shop interface {
	//async:command
	Place(ctx context.Context, order Order) error
	//async:command
	Restock(ctx context.Context, id int, counts map[string]uint16, lines []*Line) error
	//async:command
	Remind(id int, at time.Time, every *time.Duration) error
	//async:command
	Tag(ctx context.Context, id int, tags ...string) error

	Name() string
}
