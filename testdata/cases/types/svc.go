package svc

import (
	"context"
	"database/sql"
	"encoding/json"
	"math/big"
	"net/netip"
	"strconv"
	"time"

	"app/types/lib"
)

type Tree struct {
	Name     string `json:"name,omitempty"`
	Children []*Tree
	Index    map[string]Tree
}

type Page[T any] struct {
	Items []T
	Next  *Page[T]
}

type audit struct{ By string }

type Stamp struct{ time.Time }

type Level int

func (l Level) MarshalText() ([]byte, error) {
	return strconv.AppendInt([]byte("L"), int64(l), 10), nil
}

func (l *Level) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text[1:]))
	*l = Level(n)
	return err
}

type Record struct {
	audit
	*Tree
	_      struct{}
	Count  int64 `json:"count,string"`
	Big    big.Int
	Stamp  Stamp
	Levels map[Level]Level
}

type Pair[T any] = struct{ Left, Right T }

type Store interface {
	//async:command
	Survivors(ctx context.Context, n int64, d time.Duration, addr netip.Addr, total *big.Int, note sql.NullString, id [16]byte, blob []byte, raw json.RawMessage) error
	//async:command
	Shapes(ctx context.Context, tree Tree, page Page[lib.Item], pair Pair[float32], record Record, byID map[uint16][]string) error
	//async:command
	Anonymous(ctx context.Context, slot struct {
		From time.Time `yaml:"start" json:"from" db:"begins"`
	}) error
	//async:command
	Variadic(ctx context.Context, prefix string, items ...lib.Item) error
	//async:command
	Results(ctx context.Context) (page Page[int], total big.Int, err error)
	//async:command
	One(ctx context.Context) (big.Int, error)
}
