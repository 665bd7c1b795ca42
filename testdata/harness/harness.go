// Package harness calls each method of a generated producer with random
// values, through a bus, and checks that the implementation got the same.
package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

// Recorder is what an implementation reports to.
type Recorder struct {
	rand     *rand.Rand
	got      []any
	returned []any
	calls    int
}

// Got records a call's arguments.
func (r *Recorder) Got(args ...any) error {
	r.got = args
	r.calls++
	return nil
}

// Result returns a random result, and records it.
func Result[T any](r *Recorder) T {
	var v T
	fill(r.rand, reflect.ValueOf(&v).Elem(), 0)
	r.returned = append(r.returned, v)
	return v
}

// Queue returns a test queue that validates each payload against the package's asyncapi.json.
func Queue(t *testing.T) *asynctest.Queue {
	return asynctest.New(t, async.Config{Middleware: []message.HandlerMiddleware{validator(t)}})
}

// Run tests the producer that wire returns, apart from the plain methods.
func Run(t *testing.T, wire func(*async.Bus, *Recorder) (any, error), plain ...string) {
	q := Queue(t)
	r := &Recorder{rand: rand.New(rand.NewPCG(1, 2))}
	producer, err := wire(q.Bus, r)
	if err != nil {
		t.Fatal(err)
	}
	called := 0
	for method, fn := range reflect.ValueOf(producer).Methods() {
		if !slices.Contains(plain, method.Name) {
			called++
			for range 20 {
				call(t, q, r, method.Name, fn)
			}
		}
	}
	if called == 0 {
		t.Fatal("the producer has no methods")
	}
}

func call(t *testing.T, q *asynctest.Queue, r *Recorder, name string, fn reflect.Value) {
	r.got, r.returned, r.calls = nil, nil, 0
	var in []reflect.Value
	var sent, results []any
	for param := range fn.Type().Ins() {
		if param == reflect.TypeFor[context.Context]() {
			in = append(in, reflect.ValueOf(t.Context()))
			continue
		}
		v := reflect.New(param).Elem()
		fill(r.rand, v, 0)
		in, sent = append(in, v), append(sent, v.Interface())
	}
	invoke := fn.Call
	if fn.Type().IsVariadic() {
		invoke = fn.CallSlice
	}
	out := invoke(in)
	if len(out) > 0 {
		if err := out[len(out)-1]; !err.IsNil() {
			t.Fatalf("%s: %v", name, err)
		}
		for _, v := range out[:len(out)-1] {
			results = append(results, v.Interface())
		}
	}
	if err := q.Drain(t.Context()); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	if r.calls != 1 || !reflect.DeepEqual(r.got, sent) {
		t.Fatalf("%s ran %d times\nsent %#v\n got %#v", name, r.calls, sent, r.got)
	}
	if !reflect.DeepEqual(results, r.returned) {
		t.Fatalf("%s\nreturned %#v\n     got %#v", name, r.returned, results)
	}
}

func validator(t *testing.T) message.HandlerMiddleware {
	data, err := os.ReadFile("asyncapi.json")
	if err != nil {
		t.Fatal(err)
	}
	var doc struct {
		Components struct{ Messages map[string]struct{ Name string } }
	}
	raw, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	if err := json.Unmarshal(data, &doc); err != nil || compiler.AddResource("asyncapi.json", raw) != nil {
		t.Fatal("asyncapi.json does not load", err)
	}
	keys := map[string]string{}
	for key, m := range doc.Components.Messages {
		keys[m.Name] = key
	}
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			schema := compiler.MustCompile("asyncapi.json#/components/messages/" + keys[msg.Metadata["async-command"]] + "/payload")
			payload, _ := jsonschema.UnmarshalJSON(bytes.NewReader(msg.Payload))
			if err := schema.Validate(payload); err != nil {
				t.Errorf("%s does not match its schema: %v", msg.Payload, err)
			}
			return next(msg)
		}
	}
}
