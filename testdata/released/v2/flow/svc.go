package svc

import (
	"context"
	"net/netip"
)

type AccountID string

type Owner struct {
	Tenant uint8 `json:"tenant/id"`
}

type Request struct {
	*Owner
	Account AccountID
	From    *netip.Addr
	Test    bool
}

type Billing interface {
	//async:command order=account
	Credit(ctx context.Context, account AccountID, cents int) error
	//async:command order=req.Account ondead=skip
	Close(ctx context.Context, req *Request) error
	//async:command order group=ledger
	Book(ctx context.Context) error
	//async:command limit=2/req.Tenant rate=600/1h/req.From,req.Test burst=3
	Export(ctx context.Context, req Request) error
	//async:command debounce=30s/doc,page priority=low
	Preview(ctx context.Context, doc string, page int64, text string) error
	//async:command unique priority=high
	Index(ctx context.Context, words []string) error
}
