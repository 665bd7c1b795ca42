package svc

import (
	"context"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

type Doc struct{ Title string }

type Docs []Doc

type Search interface {
	//async:command gather=500/1s limit=2/tenant
	Index(ctx context.Context, tenant string, docs ...Doc) error
	//async:command gather=10000/1d
	Named(docs Docs) error
	//async:command gather=3/1s expires=5m
	Proto(tenant *wrapperspb.StringValue, values []*wrapperspb.Int64Value) error
}
