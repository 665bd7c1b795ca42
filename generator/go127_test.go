//go:build go1.27

package generator_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

const go127Types = `//go:build go1.27

package shop

import (
	"encoding/json/jsontext"
	"uuid"
)

type ID struct{ text string }

func (id ID) MarshalJSONTo(e *jsontext.Encoder) error { return e.WriteToken(jsontext.String(id.text)) }

func (id *ID) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	id.text = token.String()
	return err
}

type Shop struct{}

func (Shop) Unmarked[T any](T) {}

//async:command
func (Shop) Place(id ID, ids map[string]ID, key uuid.UUID, raw jsontext.Value) error { return nil }
`

func TestWhatGo127Adds(t *testing.T) {
	t.Parallel()
	m := testmod.Quick(t)
	m.Write("shop.go", go127Types)
	must(t, generate(t, m, ".", generator.Options{}))
	m.Write("shop_test.go", `package shop

import (
	"strings"
	"testing"

	"`+testmod.Path+`/runtime/async"
	"`+testmod.Path+`/runtime/asynctest"
)

func TestCalls(t *testing.T) {
	q := asynctest.New(t, async.Config{})
	err := async.Send(t.Context(), q.Bus, ShopPlaceCommand{ID: ID{"a"}})
	if err != nil || asynctest.Sent[ShopPlaceCommand](q)[0].Command.ID.text != "a" {
		t.Errorf("got %v", err)
	}
	err = async.Send(t.Context(), q.Bus, ShopPlaceCommand{ID: ID{"\xff"}})
	if err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("got %v", err)
	}
}
`)
	m.Cached("test", ".")

	m.Write("shop.go", go127Types+`
type Order struct {
	ID
	Cents int
}

type Refund struct {
	ID
	Cents int
}

func (Refund) MarshalJSON() ([]byte, error) { return nil, nil }
func (*Refund) UnmarshalJSON([]byte) error  { return nil }

type Mute struct{}

func (Mute) MarshalJSONTo(*jsontext.Encoder) error { return nil }

//async:command
func (Shop) Pay(order Order, refund Refund, mute Mute) error { return nil }

//async:command
func (Shop) Generic[T any](value T) error { return nil }
`)
	const fix = "give the field a name, or give the struct MarshalJSONTo and UnmarshalJSONFrom of its own, " +
		"or accept that with allow="
	want := []string{
		"shop.go:45:13: Shop.Pay: order.Cents is dropped, because shop.Order embeds shop.ID, " +
			"whose MarshalJSONTo writes only itself; " + fix + "order",
		"shop.go:45:13: Shop.Pay: refund.Cents is dropped, because shop.Refund embeds shop.ID, " +
			"whose MarshalJSONTo writes only itself; " + fix + "refund",
		"shop.go:45:13: Shop.Pay: mute is a shop.Mute, which has MarshalJSONTo but no UnmarshalJSONFrom, " +
			"so a worker could not read it; add it",
		"shop.go:48:13: Shop.Generic: the method has type parameters, so its arguments cannot be checked; " +
			"mark a method with concrete types that calls it",
	}
	err := generate(t, m, ".", generator.Options{})
	if err == nil {
		t.Fatal("nothing was refused")
	}
	if diff := cmp.Diff(want, strings.Split(err.Error(), "\n")); diff != "" {
		t.Error(diff)
	}
}
