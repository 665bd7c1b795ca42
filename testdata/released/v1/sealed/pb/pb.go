package pb

import (
	"context"
	"errors"
)

type token struct{}

type GreeterServer interface {
	Hello(context.Context, string) (string, error)
	Bye(context.Context, string) error
	mustEmbedUnimplementedGreeterServer()
}

type Tokens interface{ Token() token }

type UnimplementedGreeterServer struct{}

func (UnimplementedGreeterServer) Hello(context.Context, string) (string, error) {
	return "", errors.ErrUnsupported
}
func (UnimplementedGreeterServer) Bye(context.Context, string) error    { return errors.ErrUnsupported }
func (UnimplementedGreeterServer) Token() token                         { return token{} }
func (UnimplementedGreeterServer) mustEmbedUnimplementedGreeterServer() {}
