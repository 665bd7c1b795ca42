package svc

import (
	"context"
	"errors"
	"net/netip"

	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/apipb"
)

// These have the names of what the generated code would otherwise use.
var asyncflow, time, make, parts, c int

type CustomerID string

// Code has MarshalText on its pointer, and is a string too.
type Code string

func (c *Code) MarshalText() ([]byte, error) {
	if *c == "bad" {
		return nil, errors.New("a bad code")
	}
	return []byte("#" + *c), nil
}

func (c *Code) UnmarshalText(text []byte) error {
	*c = Code(text[1:])
	return nil
}

type Owner struct {
	Tenant uint8 `json:"tenant/id"`
}

type Seller struct {
	Shop string `json:"shop"`
}

type Request struct {
	*Owner
	*Seller `json:"seller"`
	BuyerID int64 `json:"buyer_id"`
	From    *netip.Addr
	Paid    *bool
	Code    Code
}

type Invoices interface {
	//async:command index=customer,invoice keep=90d
	Mail(ctx context.Context, customer CustomerID, invoice string) error
	//async:command index=customer:req.BuyerID keep=0
	Refund(ctx context.Context, req Request) error
	//async:command index=req.Tenant,req.Shop,note keys=req:r
	Book(ctx context.Context, req *Request, note string) error
	//async:command index=req.From,req.Code,req.Paid
	Check(ctx context.Context, req Request) error
	//async:command index=file:api.SourceContext.FileName,api.Syntax,java:file.Options.JavaPackage
	Publish(ctx context.Context, api *apipb.Api, file *descriptorpb.FileDescriptorProto) error
	//async:command index=asyncIndexes,asyncflow,c order=asyncKeys
	Clash(ctx context.Context, asyncIndexes, asyncKeys, asyncflow string, c int) error
	//async:command keep=1.5d timeout=1d backoff=1d12h rate=100/d
	Archive(ctx context.Context) error
}
