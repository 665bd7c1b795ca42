package svc

import (
	"context"

	"app/sealed/pb"
)

type Greeter interface {
	pb.GreeterServer
	pb.Tokens

	//async:command
	Hello(ctx context.Context, name string) (string, error)
}
