package svc

import (
	"context"
	"io"
	"math/big"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type Mute struct{ N int }

func (Mute) MarshalJSON() ([]byte, error) { return nil, nil }

type Level int

func (*Level) UnmarshalText([]byte) error { return nil }

type inner struct{ N int }

type Outer struct{ *inner }

type Account struct{ Total big.Int }

type Moment struct{ *time.Time }

type Wrapper struct{ Err error }

func (Wrapper) Error() string { return "" }

type Shop interface {
	//async:command allow=body
	Interfaces(ctx context.Context, cause error, body io.Reader, second context.Context) error
	//async:command
	Halves(ctx context.Context, mute Mute, level Level) error
	//async:command
	Embedded(ctx context.Context, outer Outer, moment Moment, anonymous struct{ time.Time }) error
	//async:command
	Maps(ctx context.Context, totals map[string]big.Int, accounts map[string]Account) error
	//async:command
	Protobuf(ctx context.Context, nested struct{ Value *structpb.Value }, byValue []timestamppb.Timestamp) error
	//async:command errors=Wrapper
	Back(ctx context.Context) (io.Reader, error)
}
