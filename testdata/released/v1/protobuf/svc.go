package svc

import (
	"context"

	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/comments"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type Notes interface {
	//async:command
	Echo(context.Context, *comments.Message1) (*comments.Message1, error)
	//async:command
	Mixed(ctx context.Context, id int64, value *structpb.Value, times map[string][]*timestamppb.Timestamp) (all []*timestamppb.Timestamp, same *structpb.Value, next int64, err error)
}
