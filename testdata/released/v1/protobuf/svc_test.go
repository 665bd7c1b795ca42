package svc

import (
	"context"
	"testing"

	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
	"google.golang.org/protobuf/cmd/protoc-gen-go/testdata/comments"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type impl struct{}

func (impl) Echo(_ context.Context, m *comments.Message1) (*comments.Message1, error) { return m, nil }
func (impl) Mixed(_ context.Context, id int64, v *structpb.Value, times map[string][]*timestamppb.Timestamp) ([]*timestamppb.Timestamp, *structpb.Value, int64, error) {
	return times["a"], v, id + 1, nil
}

func TestCalls(t *testing.T) {
	q := harness.Queue(t)
	if err := RegisterNotes(q.Bus, impl{}); err != nil {
		t.Fatal(err)
	}
	notes := NewNotesProducer(q.Bus)
	oneof := &comments.Message1{Field1A: new("a"), Oneof1A: &comments.Message1_Oneof1AField1{Oneof1AField1: "b"}}
	for _, sent := range []*comments.Message1{nil, {}, oneof} {
		if got, err := notes.Echo(t.Context(), sent); err != nil || !proto.Equal(got, sent) {
			t.Errorf("sent %v, got %v, %v", sent, got, err)
		}
	}
	now := timestamppb.Now()
	for _, value := range []*structpb.Value{nil, structpb.NewNullValue(), structpb.NewStringValue("x")} {
		all, same, next, err := notes.Mixed(t.Context(), 1<<60, value, map[string][]*timestamppb.Timestamp{"a": {now, nil}})
		if err != nil || len(all) != 2 || !proto.Equal(all[0], now) || all[1] != nil || !proto.Equal(same, value) || next != 1<<60+1 {
			t.Errorf("got %v, %v, %v, %v", all, same, next, err)
		}
	}
	if sent := asynctest.Sent[NotesEchoCommand](q); !proto.Equal(sent[2].Command.Request, oneof) {
		t.Errorf("recorded %v", sent)
	}
	if _, _, _, err := notes.Mixed(t.Context(), 0, structpb.NewStringValue("\xff"), nil); err == nil {
		t.Error("invalid UTF-8 was sent")
	}
}
