package svc

import (
	"context"
	"math/big"
	"net/url"
	"time"
)

type Line struct {
	SKU   string
	price int
}

type Order struct {
	Lines  []Line
	Secret string `json:"-"`
}

type Home struct{ City string }
type Work struct{ City string }

type Twins struct {
	Home
	Work
	A int `json:"n"`
	B int `json:"N"`
}

type Shadowed struct {
	Home
	City string
}

type Meeting struct {
	time.Time
	Room string
}

type Date time.Time

type Deaf struct{ N int }

func (Deaf) MarshalJSON() ([]byte, error) { return nil, nil }
func (Deaf) UnmarshalJSON([]byte) error { return nil }

type Fold string

func (*Fold) UnmarshalText([]byte) error { return nil }

type Fault struct{ code int }

func (*Fault) Error() string { return "" }

type Shop interface {
	//async:command
	Fields(ctx context.Context, order Order, twins *Twins, shadowed Shadowed) error
	//async:command
	Times(ctx context.Context, meeting Meeting, dates [2]Date) error
	//async:command
	Values(ctx context.Context, attrs map[string]any, link *url.URL, amount *big.Float, maybe **int) error
	//async:command
	Methods(ctx context.Context, deaf Deaf, fold Fold, folded map[Fold]int) error
	//async:command errors=*Fault
	Back(ctx context.Context) ([]Line, error)
}

type Money struct {
	Cents    int64
	Currency string
}

func (m Money) IsZero() bool { return m.Cents == 0 }

type Price struct {
	Fee   Money      `json:"fee,omitzero"`
	Cap   *Money     `json:"cap,omitzero"`
	Until *time.Time `json:"until,omitzero"`
	// These three arrive as they were sent.
	Since time.Time `json:"since,omitzero"`
	Floor *Money    `json:"floor,omitempty"`
	Home  Home      `json:"home,omitzero"`
}

type Prices interface {
	//async:command
	Set(ctx context.Context, price Price) error
}
