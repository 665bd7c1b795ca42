package svc

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/runtime/async"
	flow "github.com/asyncgen/asyncgen/runtime/asyncflow"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"
)

type indexed interface {
	async.Command[struct{}]
	AsyncIndexes() []flow.Part
}

var (
	full = Request{
		Owner: &Owner{Tenant: 7}, Seller: &Seller{Shop: "s"}, BuyerID: -4711,
		From: new(netip.MustParseAddr("192.0.2.1")), Paid: new(false), Code: "x",
	}
	api  = &apipb.Api{SourceContext: &sourcecontextpb.SourceContext{FileName: "a.proto"}, Syntax: 1}
	file = &descriptorpb.FileDescriptorProto{Options: &descriptorpb.FileOptions{JavaPackage: new("org.a")}}
)

func TestIndexes(t *testing.T) {
	for _, tt := range []struct {
		command indexed
		want    []string
	}{
		{InvoicesMailCommand{Customer: "a,b", Invoice: "9"}, []string{"a,b", "9"}},
		{InvoicesRefundCommand{Req: full}, []string{"-4711"}},
		{InvoicesBookCommand{Req: &full, Note: "n"}, []string{"7", "s", "n"}},
		{InvoicesBookCommand{Req: &Request{Seller: full.Seller}, Note: "n"}, []string{"", "s", "n"}},
		{InvoicesBookCommand{Req: &Request{Owner: &Owner{}}, Note: "n"}, []string{"0", "", "n"}},
		{InvoicesBookCommand{Note: "n"}, []string{"", "", "n"}},
		{InvoicesCheckCommand{Req: full}, []string{"192.0.2.1", "#x", "false"}},
		{InvoicesCheckCommand{}, []string{"", "#", ""}},
		{InvoicesPublishCommand{API: api, File: file}, []string{"a.proto", "1", "org.a"}},
		{InvoicesPublishCommand{API: &apipb.Api{}, File: &descriptorpb.FileDescriptorProto{}}, []string{"", "0", ""}},
		{InvoicesPublishCommand{File: file}, []string{"", "", "org.a"}},
		{InvoicesClashCommand{AsyncIndexes2: "i", AsyncKeys2: "k", Asyncflow: "f", C: 3}, []string{"i", "f", "3"}},
	} {
		got := tt.command.AsyncIndexes()
		if !slices.EqualFunc(got, tt.want, func(p flow.Part, text string) bool { return p == flow.Part{Text: text} }) {
			t.Errorf("%+v: got %v, want %q", tt.command, got, tt.want)
		}
	}
}

func TestAFailedMarshalTextSpoilsOnlyItsPart(t *testing.T) {
	got := InvoicesCheckCommand{Req: Request{Code: "bad", Paid: new(true)}}.AsyncIndexes()
	if got[0] != (flow.Part{}) || got[1].Err == nil || got[2] != (flow.Part{Text: "true"}) {
		t.Errorf("got %v", got)
	}
}

func TestEachPointerLeadsToItsValue(t *testing.T) {
	for _, command := range []indexed{
		&InvoicesMailCommand{Customer: "a", Invoice: "9"},
		&InvoicesRefundCommand{Req: full},
		&InvoicesBookCommand{Req: &full, Note: "n"},
		&InvoicesCheckCommand{Req: full},
		&InvoicesPublishCommand{API: api, File: file},
	} {
		spec := command.AsyncSpec()
		marshal := json.Marshal
		if spec.Codec != nil {
			marshal = spec.Codec.Marshal
		}
		payload, err := marshal(command)
		if err != nil {
			t.Fatal(err)
		}
		for i, index := range spec.Indexes {
			want := command.AsyncIndexes()[i].Text
			if index.Name == "syntax" {
				// protojson writes an enum by its name.
				want = "SYNTAX_PROTO3"
			}
			if got := valueAt(t, payload, index.Pointer); got != want {
				t.Errorf("%s has %s at %s, want %s", payload, got, index.Pointer, want)
			}
		}
	}
}

func valueAt(t *testing.T, payload []byte, pointer string) string {
	var value any
	if err := json.Unmarshal(payload, &value); err != nil {
		t.Fatal(err)
	}
	for _, key := range strings.Split(pointer, "/")[1:] {
		object, _ := value.(map[string]any)
		value = object[strings.ReplaceAll(key, "~1", "/")]
	}
	return fmt.Sprint(value)
}

func TestKeep(t *testing.T) {
	if got := (InvoicesMailCommand{}).AsyncSpec().Keep; got.Hours() != 90*24 {
		t.Errorf("keep=90d is %v", got)
	}
	if got := (InvoicesRefundCommand{}).AsyncSpec().Keep; got >= 0 {
		t.Errorf("keep=0 is %v", got)
	}
}
