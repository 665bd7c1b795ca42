package svc

import (
	"context"
	"encoding/json"
	"net/netip"
)

type Address struct{ City string }

type Tags struct {
	Inside Address `json:",embed"`
	Day    string  `json:"day,format:DateOnly"`
	Price  int     `json:"price€"`
	Count  int     `json:"count,string "`
}

type Code string

func (c Code) AppendText(b []byte) ([]byte, error) { return append(b, c...), nil }

type Host struct {
	netip.Addr
	Port int
}

func (Host) MarshalText() ([]byte, error) { return nil, nil }
func (*Host) UnmarshalText([]byte) error  { return nil }

type Amount struct {
	json.Number
	Currency string
}

type Event struct {
	json.RawMessage
	Kind string
}

type Shop interface {
	//async:command
	Tagged(ctx context.Context, tags Tags) error
	//async:command
	Appended(ctx context.Context, code Code, host Host, hosts map[Host]int) error
	//async:command
	Embedded(ctx context.Context, amount Amount, event Event) error
}
