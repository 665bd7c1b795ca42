// Package pb has the form of gRPC's generated code.
package pb

import "context"

type HelloRequest struct{ Name string }

type HelloReply struct{ Text string }

type GreeterServer interface {
	SayHello(context.Context, *HelloRequest) (*HelloReply, error)
	mustEmbedUnimplementedGreeterServer()
}
